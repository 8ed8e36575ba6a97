"""A real OpenID Connect provider on loopback, with TLS, and a browser's way through its pages."""

import html
import json
import re
import ssl
from pathlib import Path

import httpx

from devstack.certificates import Certificates
from devstack.process import TOOLS, NotInstalledError, Process, free_port, installed

CLIENT_SECRET = "hunter2~a+b/c:d%e"


class IdentityProvider(Process):
    def __init__(self, folder: Path) -> None:
        if not (TOOLS / "oidc/node_modules/oidc-provider").exists():
            raise NotInstalledError("oidc-provider is not installed: run tools/install_servers.sh")
        port, self._certificates, self._accounts = free_port(), Certificates(folder), dict[str, object]()
        script = Path(__file__).with_name("oidc_provider.mjs")
        super().__init__(
            "oidc-provider", folder, port, [installed("node"), script, TOOLS / "oidc", port, CLIENT_SECRET]
        )
        self.settings = {
            "issuer": f"https://127.0.0.1:{port}",
            "client_id": "hubbub",
            "client_secret": CLIENT_SECRET,
            "ca_file": str(self._certificates.ca),
        }

    def set_account(self, subject: str, **claims: object) -> None:
        self._accounts[subject] = claims
        (self.folder / "accounts.json").write_text(json.dumps(self._accounts))

    def authorize(self, url: str, subject: str | None) -> str:
        """Logs in at that address, or with no subject cancels. Returns where the provider sends the browser back to."""
        trust = ssl.create_default_context(cafile=self._certificates.ca)
        with httpx.Client(base_url=self.settings["issuer"], verify=trust, trust_env=False, timeout=60) as browser:
            while "/login/sso/callback?" not in url:
                page = browser.get(url)
                if not page.is_redirect and subject is None:
                    page = browser.get(html.unescape(re.findall(r'href="([^"]+/abort)"', page.text)[0]))
                elif not page.is_redirect:
                    prompt = re.findall(r'name="prompt" value="(\w+)"', page.raise_for_status().text)[0]
                    page = browser.post(url, data={"prompt": prompt, "login": subject, "password": "any"})
                url = page.headers["location"]
        return url
