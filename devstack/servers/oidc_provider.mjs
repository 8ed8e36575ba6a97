// The oidc-provider package, which the OpenID Foundation has certified, with its own login and consent pages.
// Any password works. An account's claims are read from accounts.json at each login.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { createRequire } from "node:module";

const [tools, port, secret] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${tools}/`).resolve("oidc-provider"));
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const claimsOf = (sub) => ({ sub, ...JSON.parse(readFileSync("accounts.json"))[sub] });
// A native client may come back to any port on loopback.
const client = { application_type: "native", redirect_uris: ["http://127.0.0.1/login/sso/callback"] };

const provider = new Provider(`https://127.0.0.1:${port}`, {
  clients: [
    { ...client, client_id: "hubbub", client_secret: secret },
    { ...client, client_id: "public", token_endpoint_auth_method: "none" },
    { ...client, client_id: "signed-access", client_secret: secret },
  ],
  jwks: { keys: [{ ...key, kid: randomUUID() }] },
  // As Keycloak does, it gives this one client its roles in the access token alone.
  features: {
    resourceIndicators: {
      defaultResource: (_, { clientId }) => (clientId === "signed-access" ? "urn:rail" : undefined),
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: "profile", accessTokenFormat: "jwt" }),
    },
  },
  extraTokenClaims: (_, token) => ({ resource_access: claimsOf(token.accountId).resource_access }),
  pkce: { required: () => true },
  // The first come in the ID token, and the others only from the userinfo endpoint.
  claims: { openid: ["sub", "roles", "_claim_names"], profile: ["preferred_username", "groups", "realm_access"], email: ["email"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => claimsOf(sub) }),
});
createServer({ cert: readFileSync("public.crt"), key: readFileSync("private.key") }, provider.callback()).listen(port, "127.0.0.1");
