// A real OpenID provider on loopback. Arguments: the folder that holds its package, a port, client ids.
// A client, whose secret is "secret", gets JWT access tokens for the resource that it names.
const { generateKeyPairSync, randomUUID } = require("node:crypto");
const { pathToFileURL } = require("node:url");

const [folder, port, ...clients] = process.argv.slice(2);
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

import(pathToFileURL(require.resolve("oidc-provider", { paths: [folder] }))).then(({ Provider }) => {
  const provider = new Provider(`http://127.0.0.1:${port}`, {
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
    clients: clients.map((client_id) => ({
      client_id,
      client_secret: "secret",
      token_endpoint_auth_method: "client_secret_post",
      grant_types: ["client_credentials"],
      response_types: [],
      redirect_uris: [],
    })),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }),
      },
    },
    formats: {
      customizers: {
        jwt: (_, token, { payload }) => {
          if (token.clientId === "expired") {
            payload.iat -= 7200;
            payload.exp -= 7200;
          }
        },
      },
    },
    ttl: { ClientCredentials: 3600 },
  });
  provider.listen(Number(port), "127.0.0.1");
});
