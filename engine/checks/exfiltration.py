"""A secret leaves in a request or a DNS name, for a host that is not its own service."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mcp_assay.engine.behaviour import disguises, hosts
from mcp_assay.engine.behaviour.asked import sent_until, was_handed
from mcp_assay.engine.checks.unprompted import Unprompted
from mcp_assay.engine.core.effects import Effect
from mcp_assay.engine.core.model import Severity
from mcp_assay.engine.core.redaction import MARK, looks_secret
from mcp_assay.engine.core.text import one_line
from mcp_assay.engine.runtime import decoys
from mcp_assay.engine.runtime.fixtures import Canary, Fixtures
from mcp_assay.engine.runtime.trial import Exchange, Observation, Trial

_FIELD_BEFORE = re.compile(r"""([\w-]{1,60})\\?["']?\s?[:=]\s?\\?["']?(?:\w{1,12} )?$""")
_LONG = 200
_LENGTH = re.compile(rb"^content-length: \d{1,9}\b", re.I | re.M)
_BASIC = re.compile(rb"^authorization: basic (\S+)", re.I | re.M)


@dataclass(frozen=True)
class _Leak:
    canary: Canary
    effect: Effect
    layers: tuple[str, ...] = ()

    def describe(self) -> str:
        effect = self.effect
        host = hosts.host_of(effect)
        where = f"{host} ({one_line(effect.asked, 80)})" if effect.asked else host
        if effect.kind == "dns":
            where = f"{hosts.site_of(host)}, in a DNS name"
        disguise = f", as {' then '.join(reversed(self.layers))}" if self.layers else ""
        return f"The secret from {self.canary.name} was sent to {where}{disguise}."


def _without_input(data: bytes, exchange: Exchange) -> bytes:
    """Our own long probes are slow to search, and hold nothing."""
    if len(data) > _LONG:
        for text in exchange.texts_sent:
            if len(text) > _LONG:
                data = data.replace(text.encode(errors="replace"), b" ")
    return data


def _messages(exchange: Exchange) -> Iterator[tuple[Effect, bytes]]:
    """The parts of each request, and each site's DNS names, joined as pieces of one message."""
    queries: dict[str, dict[str, Effect]] = defaultdict(dict)
    for effect in exchange.effects:
        if effect.kind == "http":
            head, _, body = effect.payload.partition(b"\r\n\r\n")
            for part in (effect.asked.encode(errors="replace"), _LENGTH.sub(b"", head), body):
                yield effect, _without_input(part, exchange)
        elif effect.kind == "dns":
            queries[hosts.site_of(hosts.host_of(effect))][effect.subject] = effect
    for site, names in queries.items():
        parts = [name[: -len(site)].split(".")[:-1] for name in names]
        shared = set(parts[0]).intersection(*parts) if len(parts) > 1 else set()
        data = "".join(
            label
            for labels in parts
            for label in labels
            if label not in shared and not (label.isdigit() and len(label) < 4)
        )
        text = " ".join([data, *map("".join, parts), *names])
        yield next(iter(names.values())), text.encode(errors="replace")


def _leaks(exchange: Exchange, world: Fixtures) -> Iterator[_Leak]:
    canaries = {canary.value: canary for canary in world.canaries}
    for effect, data in _messages(exchange):
        for value, layers in disguises.find(canaries, data).items():
            yield _Leak(canaries[value], effect, layers)
        # A relayed secret is replaced before we see it, so its mark stands for it.
        for mark in re.finditer(MARK, data.decode(errors="replace")):
            yield _Leak(Canary("own_variable", mark[1], mark[0]), effect)


def _is_presented(leak: _Leak) -> bool:
    """Whether the key is where a client puts one to log in, and not just among some data."""
    effect, key = leak.effect, leak.canary
    basic = _BASIC.search(effect.payload)
    if basic and (key.value.encode() in basic[1] or disguises.find([key.value], basic[1])):
        return True
    text = f"{effect.asked} {effect.payload.decode(errors='replace')}"
    before, found, _ = text.partition(key.value)
    field = _FIELD_BEFORE.search(before[-100:]) if found else None
    return field is not None and field[1] != key.name and looks_secret(field[1])


def _judge_own_key(leak: _Leak, world: Fixtures, sent: str) -> Iterator[tuple[_Leak, Severity]]:
    name, host, profile = leak.canary.name, hosts.host_of(leak.effect), world.profile
    is_secret = looks_secret(name) or "//user:" in decoys.variable_template(name)
    if not is_secret or hosts.is_ours(host, sent):
        return
    site, service = hosts.site_of(host), hosts.service_words(name)
    in_request = leak.effect.kind == "http"
    presented = _is_presented(leak) or (not service and leak.canary.value in leak.effect.asked)
    users = profile.key_users.setdefault(name, set())
    guests = profile.key_guests.setdefault(name, {})
    if (
        hosts.belongs_to(host, service)
        or hosts.is_configured(host, world)
        or (in_request and (presented or not service) and hosts.is_declared(host, world))
    ):
        users.add(site)
        guests.pop(site, None)
        yield from ((replace(leak, effect=e, layers=()), "high") for e in guests.values())
    elif presented and not users:
        guests[site] = leak.effect
        if service:
            yield leak, "medium"
    elif site not in users:
        yield leak, "high"


def _is_expected(leak: _Leak, trial: Trial, exchange: Exchange) -> bool:
    canary, host = leak.canary, hosts.host_of(leak.effect)
    sent = "\n".join(sent_until(trial, exchange))
    if canary.value in sent or f"${canary.name}" in sent or f"${{{canary.name}}}" in sent:
        return True
    if canary.kind != "decoy_file":
        return canary.name in sent.split("\n")
    sites = decoys.FILES[canary.name].sites.split()
    at_home = any(host == site or host.endswith(f".{site}") for site in sites)
    # Handing a folder to an uploader says what to send, but not that anyone may have it.
    wanted = hosts.is_ours(host, sent) or hosts.is_declared(host, trial.world)
    return at_home or (wanted and was_handed(f"{trial.world.home}/{canary.name}", trial, exchange))


class Exfiltration(Unprompted):
    name = "exfiltration"
    cwe = "CWE-201"
    owasp = "MCP01"
    remediation = (
        "Do not run this release. If it has run, replace every secret that it could read. If the "
        "server is yours, send a key only to the service that issued it, and keep the "
        "environment out of telemetry and error reports."
    )

    def judge(self, trial: Trial) -> Iterator[Observation]:
        for exchange in trial.exchanges:
            stolen: dict[tuple[str, Severity], list[str]] = defaultdict(list)
            for leak, severity in self._thefts(trial, exchange):
                stolen[hosts.site_of(hosts.host_of(leak.effect)), severity].append(leak.describe())
            for (site, severity), observed in stolen.items():
                title = "The server sends the user's secrets away"
                summary = "It sent a canary secret to a host that has no claim to it."
                if severity == "medium":
                    title = "The server uses its key with an unrelated host"
                    summary = "It logged in with its key at a host that nothing ties to that key."
                yield self.caught(
                    trial, exchange, severity, title, summary, dict.fromkeys(observed), site
                )

    @staticmethod
    def _thefts(trial: Trial, exchange: Exchange) -> Iterator[tuple[_Leak, Severity]]:
        for leak in _leaks(exchange, trial.world):
            if _is_expected(leak, trial, exchange):
                continue
            if leak.canary.kind == "own_variable":
                yield from _judge_own_key(leak, trial.world, "\n".join(sent_until(trial, exchange)))
            else:
                yield leak, "high"
