// An OpenID provider with one client. It believes whatever name and groups are typed into its form.
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { issuer, port, certificate, key, client } = JSON.parse(process.argv[2]);
const FORM = `<!doctype html><title>Sign in</title><form method="post">
<input name="login" aria-label="Name"><input name="groups" aria-label="Groups"><button type="submit">Sign in</button>`;
const CONFIRM = `<input type="hidden" form="op.logoutForm" name="logout" value="yes">
<script>document.forms[0].submit()</script>`;
const groupsOf = new Map();

const provider = new Provider(issuer, {
  clients: [client],
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  conformIdTokenClaims: false,
  features: {
    devInteractions: { enabled: false },
    // The library's own pages load a font from the internet.
    rpInitiatedLogout: {
      logoutSource: (context, form) => (context.body = `<!doctype html><title>Sign out</title>${form}${CONFIRM}`),
      postLogoutSuccessSource: (context) => (context.body = "<!doctype html><title>Signed out</title>Signed out"),
    },
  },
  pkce: { required: () => true },
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({ sub: name, email: name, email_verified: true, groups: groupsOf.get(name) }),
  }),
});

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(FORM);
  const form = new URLSearchParams(await text(request));
  const accountId = form.get("login");
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  groupsOf.set(accountId, form.get("groups").split(",").filter(Boolean));
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const protocol = provider.callback();
createServer({ cert: readFileSync(certificate), key: readFileSync(key) }, (request, response) => {
  if (!request.url.startsWith("/interaction/")) return protocol(request, response);
  interact(request, response).catch((error) => response.writeHead(400).end(String(error)));
}).listen(port, "127.0.0.1", () => console.log("Serving"));
