"""Who a user is and which role they have, from what the provider says of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hubbub_console.language.translation import Text
from hubbub_console.store.accounts import Role
from hubbub_core.settings.sign_on import SignOnSettings


@dataclass(frozen=True, slots=True)
class Claims:
    """Each source is about the same user, and the first is the ID token."""

    settings: SignOnSettings
    sources: tuple[Mapping[str, Any], ...]

    @property
    def subject(self) -> str:
        """It never changes and is never given to another person, which a name or an e-mail address may be."""
        return f"{self.sources[0]['iss']} {self.sources[0]['sub']}"

    @property
    def name(self) -> str | None:
        return next((value for claim in self.settings.name_claim for value in self._values(claim)), None)

    @property
    def role_values(self) -> list[str]:
        return sorted({value for claim in self.settings.roles_claim for value in self._values(claim)})

    @property
    def role(self) -> Role | None:
        """The highest that any of the values gives."""
        values = set(self.role_values)
        given = {name for name, its in self.settings.roles.items() if values.intersection(its)}
        return next((role for role in reversed(Role) if role.value in given), None)

    def why_no_role(self) -> Text:
        claims = ", ".join(self.settings.roles_claim)
        # Entra leaves the groups out if there are over 200, and says so here.
        if set(self._values("_claim_names")).intersection(self.settings.roles_claim):
            return Text("you are in too many groups for the provider to list them in the claim %(claim)s", claim=claims)
        if self.role_values:
            return Text("no value of the claim %(claim)s gives one", claim=claims)
        return Text("the provider sent no value for the claim %(claim)s", claim=claims)

    def _values(self, path: str) -> Iterator[str]:
        for value in (value for source in self.sources for value in _at(source, path)):
            # Some providers give roles as the keys of an object.
            items = value if isinstance(value, list | dict) else [value]
            yield from (str(it) for it in items if type(it) in (str, int) and str(it).strip())


def _at(claims: object, path: str) -> Iterator[object]:
    """Dots lead into nested objects. A key may hold dots itself, as a URL or a client's id does."""
    for key, value in claims.items() if isinstance(claims, Mapping) else ():
        if key == path:
            yield value
        elif path.startswith(f"{key}."):
            yield from _at(value, path.removeprefix(f"{key}."))
