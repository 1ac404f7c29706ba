// Requests to the server, signing in, and keeping a view up to date.
import { $, write } from "./dom.js";

export const viewer = {};
let signingIn = null;

const failure = (status, message) => Object.assign(new Error(message), { status });

async function send(path, body, token) {
  const headers = { Authorization: `Bearer ${encodeURI(token)}`, ...(body && { "Content-Type": "application/json" }) };
  const options = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal: AbortSignal.timeout(30_000) };
  const reply = await fetch(`api/${path}`, options).catch(() => {
    throw failure(0, "The server cannot be reached.");
  });
  const data = await reply.json().catch(() => null);
  if (!reply.ok || !data) throw failure(reply.status, data?.error?.message ?? `The server answered with status ${reply.status}.`);
  return data;
}

// It is a dialog over the page, so a token that expires costs nobody what they were typing.
function signIn(reason) {
  const dialog = $("sign-in");
  signingIn ??= new Promise((resolve) => {
    write($("sign-in-error"), reason);
    dialog.onclose = () => signingIn && dialog.showModal();
    dialog.onsubmit = async (event) => {
      event.preventDefault();
      const token = $("token").value.trim();
      try {
        const { name } = await send("me", undefined, token);
        sessionStorage.token = token;
        if (viewer.name && viewer.name !== name) return location.reload();
      } catch (error) {
        return write($("sign-in-error"), error.status === 401 ? "That token was not accepted. Check that you copied all of it." : error.message);
      }
      signingIn = null;
      $("token").value = "";
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return signingIn;
}

async function request(path, body) {
  for (;;) {
    await (sessionStorage.token ? signingIn : signIn(""));
    try {
      return await send(path, body, sessionStorage.token);
    } catch (error) {
      if (error.status !== 401) throw error;
      await signIn("Your token is no longer accepted. Sign in again to go on.");
    }
  }
}

export const query = (values) => String(new URLSearchParams(Object.entries(values).filter(([, value]) => value || value === 0)));
export const address = (path, values = {}) => [`#/${path}`, query(values)].filter(Boolean).join("?");
export const runAddress = (id) => address(`runs/${encodeURIComponent(id)}`);
export const get = (path, values = {}) => request([path, query(values)].filter(Boolean).join("?"));
export const post = request;

// Draws what `load` gives, again and again, until `page.signal` aborts. A passing fault leaves the view as it is.
export async function follow(page, seconds, load, draw) {
  while (!page.signal.aborted) {
    let pause = seconds;
    try {
      const data = await load();
      if (page.signal.aborted) return;
      write($("trouble"), "");
      draw(data);
    } catch (error) {
      if (page.signal.aborted) return;
      if (error.status === undefined || [400, 403, 404].includes(error.status)) return page.fail(error);
      write($("trouble"), `${error.message} What you see may be out of date. Trying again\u2026`);
      pause = 3;
    }
    await new Promise((resolve) => setTimeout(resolve, pause * 1000));
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
