"""Users, their sessions, and tokens for machines. Only hashes of secrets are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, literal, select

from rakelight.line.errors import BadRequest, Conflict, NotFound
from rakelight.line.records import checked, now
from rakelight.line.store.database import Database, upsert
from rakelight.line.store.schema import tokens, users

ROLES = ("operator", "reviewer", "admin")
"""Each has the rights of those before it."""
SESSION_SECONDS = 12 * 3600
_SHORTEST_PASSWORD = 8
_BY_DIGEST = select(tokens).where(tokens.c.digest == bindparam("digest"))


@dataclass(frozen=True)
class Person:
    name: str
    role: str

    def may(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


def _hashed(password: str, salt: str) -> str:
    key = hashlib.scrypt(password.encode(errors="replace"), salt=bytes.fromhex(salt), n=2**14, r=8, p=5)
    return f"scrypt${salt}${key.hex()}"


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _name(name: str) -> str:
    if name := checked("The name", name):
        return name
    raise BadRequest("The name is empty.")


class Accounts:
    def __init__(self, database: Database) -> None:
        self.database = database

    def set_user(self, name: str, role: str, password: str) -> None:
        """Add a user, or change one's role and password, which ends their sessions."""
        if len(password) < _SHORTEST_PASSWORD:
            raise BadRequest(f"A password needs at least {_SHORTEST_PASSWORD} characters.")
        name, row = _name(name), {"role": role, "password": _hashed(password, secrets.token_hex(16))}
        with self.database.write() as connection:
            insert = upsert(connection, users).values(name=name, **row)
            connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=row))
            connection.execute(tokens.delete().where(tokens.c.name == name, tokens.c.expires.is_not(None)))

    def remove_user(self, name: str) -> None:
        with self.database.write() as connection:
            if not connection.execute(users.delete().where(users.c.name == name)).rowcount:
                raise NotFound(f"There is no user '{name}'.")
            connection.execute(tokens.delete().where(tokens.c.name == name, tokens.c.expires.is_not(None)))

    def add_token(self, name: str, role: str) -> str:
        name, token = _name(name), "rl_" + secrets.token_urlsafe(32)
        with self.database.write() as connection:
            if connection.scalar(select(tokens).where(tokens.c.name == name, tokens.c.expires.is_(None))):
                raise Conflict(f"There is already a token named '{name}'. Remove it first.")
            connection.execute(tokens.insert().values(digest=_digest(token), name=name, role=role))
        return token

    def remove_token(self, name: str) -> None:
        with self.database.write() as connection:
            named = tokens.delete().where(tokens.c.name == name, tokens.c.expires.is_(None))
            if not connection.execute(named).rowcount:
                raise NotFound(f"There is no token named '{name}'.")

    def listed(self) -> list[dict[str, Any]]:
        people = select(users.c.name, users.c.role, literal("user").label("kind"))
        machines = select(tokens.c.name, tokens.c.role, literal("token")).where(tokens.c.expires.is_(None))
        with self.database.read() as connection:
            rows = connection.execute(people.union_all(machines).order_by("name")).mappings()
            return [dict(row) for row in rows]

    def sign_in(self, name: str, password: str) -> str | None:
        """A new session's token, or None. An unknown name takes as long to refuse as a wrong password."""
        with self.database.read() as connection:
            user = connection.execute(select(users).where(users.c.name == checked("name", name))).first()
        stored = user.password if user else "scrypt$00$"
        if not secrets.compare_digest(_hashed(password, stored.split("$")[1]), stored) or not user:
            return None
        token, expires = secrets.token_urlsafe(32), now() + 1000 * SESSION_SECONDS
        with self.database.write() as connection:
            connection.execute(tokens.delete().where(tokens.c.expires < now()))
            session = {"digest": _digest(token), "name": user.name, "role": user.role, "expires": expires}
            connection.execute(tokens.insert().values(session))
        return token

    def sign_out(self, token: str) -> None:
        with self.database.write() as connection:
            session = tokens.c.digest == _digest(token), tokens.c.expires.is_not(None)
            connection.execute(tokens.delete().where(*session))

    def holder(self, token: str) -> Person | None:
        with self.database.read() as connection:
            row = connection.execute(_BY_DIGEST, {"digest": _digest(token)}).first()
        return Person(row.name, row.role) if row and (row.expires is None or row.expires > now()) else None
