"""Users, their passwords and sessions, and programs' tokens."""

import hashlib
import math
import re
import secrets
import sqlite3
import threading
import time
import unicodedata
from contextlib import suppress
from enum import StrEnum
from http import HTTPStatus
from itertools import count

import argon2
import limits
from pydantic import BaseModel

from hubbub_console.language.translation import Text
from hubbub_console.refusal import RefusedError
from hubbub_console.store.audit import HUBBUB, Actor, Audit
from hubbub_console.store.database import Database

FIRST_USER = "admin"
SHORTEST_PASSWORD = 12
IDLE_LIMIT_S = 12 * 3_600
_NOTE_USE_EVERY_S = 600
# The first stops a guesser without locking the real user out. The others bound a spread-out attack.
_GUESSES = {"pair": "5/5 minutes", "address": "30/5 minutes", "user": "50/hour"}
_TRUSTED_AFTER_RESET_S = 300
LONGEST_NAME = 64
CREW = "crew link"  # and its number, in the audit log
_OWN_NAMES = re.compile(rf"hubbub|unknown|command line|{CREW}( \d+)?")
_APOSTROPHE = "\N{RIGHT SINGLE QUOTATION MARK}"


class Role(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def includes(self, other: Role) -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class User(BaseModel):
    name: str
    role: Role
    is_program: bool
    has_made_up_password: bool
    language: str | None
    is_from_provider: bool  # of single sign-on, which keeps their password and decides their role


_USERS = (
    "SELECT name, role, password_hash IS NULL AND sso_subject IS NULL AS is_program, has_made_up_password, language, "
    "sso_subject IS NOT NULL AS is_from_provider FROM users"
)


class Accounts:
    def __init__(self, database: Database, audit: Audit) -> None:
        self._database, self._audit = database, audit
        self._hasher = argon2.PasswordHasher()
        self._checking = threading.Lock()  # each check takes 64 MB, and a guess must be counted before the next
        self._guesses = limits.strategies.MovingWindowRateLimiter(limits.storage.MemoryStorage())

    def cookie_secret(self) -> str:
        self._database.write("INSERT OR IGNORE INTO secrets VALUES ('cookie', ?)", secrets.token_hex(32))
        return str(self._database.read("SELECT value FROM secrets WHERE name = 'cookie'")[0][0])

    def make_first_user(self) -> str | None:
        """Its password, unless there already is a user."""
        with self._database.transaction():
            return None if self.users() else self.add(HUBBUB, FIRST_USER, Role.ADMIN)

    def users(self) -> list[User]:
        return [User(**row) for row in self._database.read(f"{_USERS} ORDER BY name")]

    def add(self, by: Actor, name: str, role: Role, *, is_program: bool = False) -> str:
        """Returns the password, or the program's token. Only its hash is kept."""
        name = _valid_name(name)
        with self._database.transaction():
            if _OWN_NAMES.fullmatch(_compared(name)) or self._spelling(name):
                raise RefusedError(Text("The name %(name)s is taken.", name=name))
            self._database.write("INSERT INTO users (name, role) VALUES (?, ?)", name, role)
            self._audit.add(by, "user added", name, f"{role}, a {'program' if is_program else 'person'}")
            return self._new_key(name, None) if is_program else self._set_password(name, None)

    def reset(self, by: Actor, name: str) -> str:
        """A new password or token. The old one ends, with every session and the limit on wrong tries."""
        with self._database.transaction(is_news=True):
            user = self._local(name)
            self._database.write("UPDATE users SET reset_at = ? WHERE name = ?", time.time(), user.name)
            self._database.write("DELETE FROM keys WHERE user = ?", user.name)
            self._audit.add(by, "password reset", user.name)
            return self._new_key(user.name, None) if user.is_program else self._set_password(user.name, None)

    def change_role(self, by: Actor, name: str, role: Role | None) -> None:
        """None removes the user."""
        with self._database.transaction(is_news=True):
            name = (self._local(name) if role else self.get(name)).name
            if role is None:
                self._database.write("DELETE FROM users WHERE name = ?", name)
            else:
                self._database.write("UPDATE users SET role = ? WHERE name = ?", role, name)
            admins = [user for user in self.users() if user.role is Role.ADMIN and not user.is_program]
            if not admins:
                raise RefusedError(Text("There must always be one person who is an admin."))
            if all(user.is_from_provider for user in admins):
                raise RefusedError(Text("There must always be one local admin, for when single sign-on is down."))
            self._audit.add(by, "role changed" if role else "user removed", name, role or "")

    def log_in(self, who: Actor, password: str) -> str:
        """Returns the new session's key."""
        name = self._check(who, password)
        with self._database.transaction():
            self._audit.add(who._replace(name=name), "logged in", name)
            return self._new_key(name, time.time())

    def sign_on(self, subject: str, name: str, role: Role, address: str, lasts_s: float) -> tuple[str, str]:
        """For a user whom the provider vouches for. Returns their name here, and the new session's key."""
        with self._database.transaction(is_news=True):
            known = self._database.first("SELECT name, role FROM users WHERE sso_subject = ?", subject)
            name = known["name"] if known else self._name_for_sign_on(name)
            if not known:
                self._database.write(
                    "INSERT INTO users (name, role, sso_subject) VALUES (?, ?, ?)", name, role, subject
                )
                self._audit.add(HUBBUB, "user added", name, role)
            elif known["role"] != role:
                self._database.write("UPDATE users SET role = ? WHERE name = ?", role, name)
                self._audit.add(HUBBUB, "role changed", name, role)
            self._audit.add(Actor(name, address), "signed on", name, role)
            return name, self._new_key(name, time.time(), time.time() + lasts_s)

    def refuse_sign_on(self, subject: str, name: str, address: str) -> None:
        """For a user to whom the provider gives no role. If they once had one, their sessions end."""
        with self._database.transaction(is_news=True):
            known = self._database.first("SELECT name FROM users WHERE sso_subject = ?", subject)
            name = known["name"] if known else self._name_for_sign_on(name)
            self._database.write("DELETE FROM keys WHERE user = ?", name)
            self._audit.add(Actor(name, address), "no role", name)

    def log_out(self, who: Actor, key: str) -> None:
        with self._database.transaction(is_news=True):
            self._database.write("DELETE FROM keys WHERE sha256 = ?", digest(key))
            self._audit.add(who, "logged out", who.name)

    def choose_language(self, name: str, language: str | None) -> None:
        self._database.write("UPDATE users SET language = ? WHERE name = ?", language, name)

    def change_password(self, who: Actor, old: str, new: str) -> str:
        """Ends every session of that user, and returns the key of a new one."""
        self._local(who.name)
        if len(new) < SHORTEST_PASSWORD:
            too_short = Text("A password needs %(count)s characters at least.", count=SHORTEST_PASSWORD)
            raise RefusedError(too_short, HTTPStatus.BAD_REQUEST)
        name = self._check(who, old)
        if new.strip() == old.strip():
            raise RefusedError(Text("The new password must differ from the current one."), HTTPStatus.BAD_REQUEST)
        with self._database.transaction():
            self._set_password(name, new)
            self._database.write("DELETE FROM keys WHERE user = ?", name)
            self._audit.add(who, "password changed", name)
            return self._new_key(name, time.time())

    def user_of(self, key: str) -> User | None:
        found = self._database.first("SELECT user, used_at, expires_at FROM keys WHERE sha256 = ?", digest(key))
        idle_s = time.time() - found["used_at"] if found and found["used_at"] else 0
        if not found or idle_s > IDLE_LIMIT_S or time.time() > (found["expires_at"] or math.inf):
            return None
        if idle_s > _NOTE_USE_EVERY_S and not self._database.fault:
            with suppress(sqlite3.OperationalError):  # with a full disk, operators must still see their pages
                self._database.write("UPDATE keys SET used_at = ? WHERE sha256 = ?", time.time(), digest(key))
        row = self._database.first(f"{_USERS} WHERE name = ?", found["user"])
        return User(**row) if row else None

    def get(self, name: str) -> User:
        if not (row := self._database.first(f"{_USERS} WHERE name = ?", self._spelling(name))):
            raise RefusedError(Text("There is no such user."), HTTPStatus.NOT_FOUND)
        return User(**row)

    def _local(self, name: str) -> User:
        """A password or a role from us would outlast the user's account at the provider."""
        if (user := self.get(name)).is_from_provider:
            raise RefusedError(
                Text("The sign-on provider keeps the password and the role of %(name)s.", name=user.name)
            )
        return user

    def _name_for_sign_on(self, given: str) -> str:
        """No local name has brackets, so the audit log never confuses the two."""
        words = " ".join(unicodedata.normalize("NFC", given).split())
        plain = "".join(it if _is_allowed_in_names(it) else "_" for it in words)[:LONGEST_NAME]
        plain = re.sub(r"^[\W_]+|[ _]+$", "", plain) or "user"
        names = (f"{plain} (SSO{f' {number}' if number > 1 else ''})" for number in count(1))
        return next(name for name in names if not self._spelling(name))

    def _spelling(self, name: str) -> str | None:
        """The name as it is stored. An older database may hold two that differ only in case: then the exact one."""
        alike = [
            row[0] for row in self._database.read("SELECT name FROM users") if _compared(row[0]) == _compared(name)
        ]
        return name.strip() if name.strip() in alike else next(iter(alike), None)

    def _check(self, who: Actor, password: str) -> str:
        """The user's name as it is spelt."""
        with self._checking:
            row = self._database.first("SELECT * FROM users WHERE name = ?", self._spelling(who.name))
            # Guesses count against one password, so a new one starts afresh, also if another process has made it.
            reset_at = (row and row["reset_at"]) or 0
            target = f"{_compared(who.name)}\n{reset_at}"
            keys = {"pair": (target, who.origin), "user": (target,)}
            if time.time() - reset_at > _TRUSTED_AFTER_RESET_S:
                keys["address"] = (who.origin,)
            counters = [(limits.parse(_GUESSES[kind]), (kind, *key)) for kind, key in keys.items()]
            if not all(self._guesses.test(limit, *key) for limit, key in counters):
                raise RefusedError(Text("Too many wrong passwords. Wait a few minutes."), HTTPStatus.TOO_MANY_REQUESTS)
            with suppress(argon2.exceptions.VerificationError):
                if row and row["password_hash"] and self._hasher.verify(row["password_hash"], password):
                    return str(row["name"])
                self._hasher.hash(password)  # so that an unknown name takes as long
            for limit, key in counters:
                self._guesses.hit(limit, *key)
        # A name that is nobody's is not logged: it is often a password typed into the wrong field.
        self._audit.add(who._replace(name=row["name"] if row else "unknown"), "wrong password")
        raise RefusedError(Text("The name or the password is wrong."), HTTPStatus.UNAUTHORIZED)

    def _set_password(self, name: str, chosen: str | None) -> str:
        password = chosen or secrets.token_hex(10)
        statement = "UPDATE users SET password_hash = ?, has_made_up_password = ? WHERE name = ?"
        self._database.write(statement, self._hasher.hash(password), chosen is None, name)
        return password

    def _new_key(self, name: str, used_at: float | None, expires_at: float | None = None) -> str:
        key = secrets.token_hex(32)
        self._database.write("DELETE FROM keys WHERE used_at < ?", time.time() - IDLE_LIMIT_S)
        self._database.write("INSERT INTO keys VALUES (?, ?, ?, ?)", digest(key), name, used_at, expires_at)
        return key


def digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _compared(name: str) -> str:
    """Names that people would take for the same are the same."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace(_APOSTROPHE, "'").split())


def _is_allowed_in_names(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" or character in f" .@'{_APOSTROPHE}·-_+"


def _valid_name(typed: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    if not (all(map(_is_allowed_in_names, name)) and re.match(r"\w", name) and len(name) <= LONGEST_NAME):
        rule = Text(
            "A name begins with a letter or a digit, and has up to %(count)s characters: "
            "letters, digits, spaces, apostrophes and . @ · - _ +",
            count=LONGEST_NAME,
        )
        raise RefusedError(rule, HTTPStatus.UNPROCESSABLE_ENTITY)
    return name
