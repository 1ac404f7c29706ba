// The report as a file. Its address keeps the theme too, since a file may have no storage.
const data = JSON.parse(document.getElementById("data").textContent), { style } = document.documentElement;
const address = () => new URLSearchParams(location.hash.slice(1));

function remember(query) {
  if (style.colorScheme) query.set("theme", style.colorScheme);
  history.replaceState(null, "", `#${query}`);
}

function onTheme() {
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  remember(address());
}

if (["light", "dark"].includes(address().get("theme"))) style.colorScheme = address().get("theme");
document.title = `${data.run.name}: ${data.run.status.replaceAll("_", " ")}`;
const onAddress = (query) => remember(new URLSearchParams(query));
const mounted = mountReport(document.querySelector("main"), { address: location.hash.slice(1), onAddress, onTheme });
mounted.update(data);
addEventListener("hashchange", () => mounted.go(location.hash.slice(1)));
