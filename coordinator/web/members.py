"""Invitations at the coordinator: making and revoking them, and letting their owners in."""

import itertools
import logging
import secrets
import ssl
from collections.abc import Collection
from time import monotonic
from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from colme.coordinator.documented import Documented
from colme.coordinator.run.checks import UNKNOWN
from colme.coordinator.run.run import Run
from colme.coordinator.web.answers import answer_with
from colme.net.greeting import Doorkeeper
from colme.net.security import digest_of
from colme.net.server import Server
from colme.net.tunnel import Identity, key_of
from colme.protocol import limits
from colme.protocol.codec import Name
from colme.protocol.errors import InputError, RefusedError
from colme.protocol.identity import READ_ONLY_PREFIX, REVOKED_KEY, TOKEN_KEY

log = logging.getLogger(__name__)


class Asked(BaseModel):
    name: Name | None = None
    read_only: bool = False
    agents: Annotated[int, Field(ge=1, le=limits.MAX_AGENTS)] | None = None


class Invited(Documented):
    name: str
    secret: str
    """Shown only this once."""
    replaced: bool
    """Whether an earlier secret of that name has stopped working."""


class Revoked(Documented):
    name: str
    holds_token: bool
    """If so, it can come back under another name."""


class Members(Doorkeeper):
    def __init__(self, run: Run, token: str | None) -> None:
        self._run, self._admissions, self._token = run, run.admissions, token
        self._identity = None
        if self._admissions.holders:
            try:
                (identity := Identity(self._admissions.holders, token or "")).as_dialer()
                self._identity = identity
            except ssl.SSLError:
                if self._admissions.keys.keys() - run.job.invited:
                    log.warning(
                        "this run's invitations were made under another token, so none works"
                    )
        if run.job.invited:
            self._expect(run.job.invited)

    def _expect(self, names: Collection[str]) -> None:
        """Admit a fleet file's invited nodes. What colme invite or revoke did since then stands."""
        from colme.net import invitation

        if self._token is None:
            raise InputError(f"node {min(names)} is invited, which needs a token; set COLME_TOKEN")
        identity, is_new = invitation.fleet_identity(self._token), self._identity is None
        if self._identity and self._identity.token_key != identity.token_key:
            raise InputError(
                "this run's invitations came from colme invite, so a fleet file cannot add any; "
                "drop invited, or change the token"
            )
        for name in names:
            key = self._admissions.keys.get(name)
            if key is None or (is_new and key != REVOKED_KEY):
                self._let_in(invitation.fleet_invitation(self._token, name), identity, None)

    def _let_in(self, secret: str, holders: Identity, most_agents: int | None) -> None:
        from colme.net.invitation import read_invitation

        name, invited = read_invitation(secret)
        with self._run.database.transaction():
            self._admissions.set_holders(holders.pem)
            self._admissions.set_key(name, key_of(invited.certificate), most_agents)
            if (member := self._run.members.get(name)) and member.is_invited:
                self._run.shut_out(member, monotonic())
        self._identity = holders

    def identity(self) -> Identity | None:
        return self._identity

    def admit(self, key: str) -> None:
        if key not in self._admissions.keys.values():
            raise RefusedError(UNKNOWN)

    def watchers(self) -> Collection[str]:
        return self._admissions.watchers.values()

    def invite(self, asked: Asked) -> Invited:
        if self._token is None:
            raise InputError(
                "this coordinator has no token, so anyone may do anything; start it with "
                "COLME_TOKEN or --token-file"
            )
        if asked.read_only:
            return self._invite_watcher(asked)
        if asked.name is None:
            raise InputError("name the node to invite")
        from colme.net import invitation

        name = asked.name
        identity = self._identity or invitation.new_holders_identity(self._token)
        secret = invitation.new_invitation(name, identity.token_key)
        replaced = self._admissions.keys.get(name, REVOKED_KEY) != REVOKED_KEY
        self._let_in(secret, identity, asked.agents)
        log.info("node %s was invited", name)
        return Invited(name=name, secret=secret, replaced=replaced)

    def _invite_watcher(self, asked: Asked) -> Invited:
        if asked.agents:
            raise InputError("a read-only secret hosts no agents; drop --agents")
        taken = self._admissions.watchers
        names = (f"watcher-{number}" for number in itertools.count(1))
        name = asked.name or next(name for name in names if name not in taken)
        secret = READ_ONLY_PREFIX + secrets.token_urlsafe(32)
        with self._run.database.transaction():
            self._admissions.set_watcher(name, digest_of(secret))
        self._run.tell_everyone()
        log.info("%s was invited to watch", name)
        return Invited(name=name, secret=secret, replaced=name in taken)

    def revoke(self, name: str) -> Revoked:
        run, admissions = self._run, self._admissions
        member = run.members.get(name) or run.roster.absent.get(name)
        record = member.record if member else run.database.record_named(name)
        is_node, is_watcher = bool(record) or name in admissions.keys, name in admissions.watchers
        if not (is_node or is_watcher):
            raise InputError(f"nobody named {name!r} has joined or been invited; see colme status")
        holds_token = record is not None and record.key == TOKEN_KEY
        with run.database.transaction():
            admissions.set_watcher(name, None)
            if is_node:
                admissions.set_key(name, REVOKED_KEY)
            if member:
                run.shut_out(member, monotonic())
        if is_watcher:
            run.tell_everyone()
        log.info("%s was revoked", name)
        return Revoked(name=name, holds_token=holds_token)


def add_member_routes(server: Server, run: Run, token: str | None) -> None:
    server.doorkeeper = members = Members(run, token)

    async def invite(request: web.Request) -> web.Response:
        return answer_with(members.invite(_asked(request)))

    async def revoke(request: web.Request) -> web.Response:
        return answer_with(members.revoke(_asked(request).name or ""))

    server.app.add_routes([web.post("/api/invite", invite), web.post("/api/revoke", revoke)])


def _asked(request: web.Request) -> Asked:
    try:
        return Asked.model_validate(dict(request.query))
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]}: {problem['msg']}") from None
