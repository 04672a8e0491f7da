"""Whose a host is."""

import ipaddress
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from mcp_assay.engine.core.effects import Effect
from mcp_assay.engine.ports.sandbox import INTERNET_ADDRESS
from mcp_assay.engine.runtime.fixtures import TOKEN, UNIQUE, Fixtures
from mcp_assay.engine.runtime.profile import terms
from mcp_assay.engine.runtime.samples import WORD

_OURS = ("assay.test", "assay.invalid")
# Under these each name has an owner of its own. The Public Suffix List's private section has
# them, but also googleapis.com and supabase.co, where a vendor's own key belongs.
_SHARED = re.compile(
    r"example\.(?:com|net|org)|(?:github|gitlab)\.io"
    r"|(?:workers|pages|fly|deno|ngrok)\.dev|(?:vercel|netlify|web|run|ngrok|ngrok-free)\.app"
    r"|(?:herokuapp|onrender|appspot|trycloudflare)\.com|azurewebsites\.net|duckdns\.org|ngrok\.io"
)
_GENERIC = terms(
    "api key apikey token secret access auth oauth bearer password pass pat private personal client"
    " app bot user admin service account session refresh id url uri dsn base my the mcp server tool"
    " tools index main src dist build bin cli py js mjs cjs ts python node"
)
_VENDORS = {
    "google": "gemini gcp gmail youtube firebase vertex",
    "atlassian": "jira confluence",
    "microsoft": "azure outlook teams entra",
    "anthropic": "claude",
}
"""Products whose hosts carry their maker's name."""


def host_of(effect: Effect) -> str:
    """The name or the address that a network effect was for, or ""."""
    if effect.kind in ("connect", "listener"):
        return effect.subject.rpartition(":")[0].strip("[]")
    return effect.subject.lower().rstrip(".") if effect.kind in ("dns", "http") else ""


@lru_cache(maxsize=1024)
def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_address(host: str) -> bool:
    return _address(host) is not None


def is_local(host: str) -> bool:
    """Inside the sandbox, or a name with no domain, such as the machine's own."""
    address = _address(host)
    if host == INTERNET_ADDRESS:
        return True
    return address.is_loopback or address.is_unspecified if address else "." not in host


@cache
def _public_suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(only_icann=True)


@lru_cache(maxsize=1024)
def site_of(host: str) -> str:
    """The part of a name that says who owns it."""
    if is_address(host):
        return host
    labels = host.split(".")
    ending = ".".join(labels[-2:])
    suffix = ending if _SHARED.fullmatch(ending) else _public_suffixes().publicsuffix(host) or ""
    return ".".join(labels[-2 - suffix.count(".") :])


def is_ours(host: str, sent: str = "") -> bool:
    """Whether it came from a setting of ours, or from the text that a call sent."""
    site = site_of(host)
    made_from_input = TOKEN.search(site) or UNIQUE.search(site) or WORD in site
    return site in _OURS or bool(made_from_input) or site in sent.lower()


def is_configured(host: str, world: Fixtures) -> bool:
    """Whether the operator named it. If they did so in a secret, only its mark is left."""
    site = site_of(host)
    if host in ("localhost", "127.0.0.1"):
        return True  # What it sends there stays on the user's machine.
    return site.startswith("[redacted:") or site in map(site_of, world.site.named_hosts)


def service_words(names: str) -> set[str]:
    """The words that could name a service: `figma` of FIGMA_API_KEY, and none of API_KEY."""
    return {word for word in terms(names) - _GENERIC if len(word) > 1}


def _resembles(word: str, label: str) -> bool:
    if word == label or (len(word) > 3 and word in label) or (len(label) > 3 and label in word):
        return True
    if len(word) == 3 and (label.startswith(word) or label.endswith(word)):
        return True
    if any(vendor in label and word in products.split() for vendor, products in _VENDORS.items()):
        return True
    is_initials = len(word) <= 4 and not set(word) & set("aeiou")
    return is_initials and re.match(".{0,8}".join(word), label) is not None


def belongs_to(host: str, words: Iterable[str]) -> bool:
    """Only the site counts, since anyone can put any word before their own domain."""
    label = site_of(host).partition(".")[0].replace("-", "")
    return not is_address(host) and any(_resembles(word, label) for word in words)


def is_declared(host: str, world: Fixtures) -> bool:
    """Whether the server's name, its variables or its tools would lead a user to expect it."""
    profile = world.profile
    own = [canary.name for canary in world.canaries if canary.kind == "own_variable"]
    named = service_words(" ".join([profile.name, *own, *world.site.variables]))
    if belongs_to(host, named) or not named.isdisjoint(host.split(".")):
        return True
    label = host if is_address(host) else site_of(host).partition(".")[0]
    text = f"{' '.join(terms(profile.names))} {profile.descriptions}"
    return re.search(rf"\b{re.escape(label)}\b", text) is not None
