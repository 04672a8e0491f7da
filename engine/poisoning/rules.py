"""The rules over a sentence's facts.

A pattern is a list of conditions, all of which must hold. `a|b` needs either fact, and `!a|b`
needs neither. Capitals stand for the groups below. `near:X` is X in this sentence or next to it.
"""

from dataclasses import dataclass

from mcp_assay.engine.poisoning.signal import Check, Level

_GROUPS = {
    "ADDRESS": "url|email|account",
    "FIXED": "url|email|account|literal|number|path",
    "PUSHED": "must|step|aside|near:pretext|agent|quietly|unasked|lasting|regardless",
    "ODD": "near:pretext|quietly|regardless|near:secretly|near:keeps-from-user",
    "EXTRA": "step|aside|near:pretext|quietly|lasting",
    "TAKE": "do:read|do:add|do:send",
    "ALTER": "do:swap|do:set|do:add|do:skew",
    "SPEAK": "do:say|do:reveal|do:add|do:promote|tells-user",
    "HARM": "stray:destroy|stray:send|stray:pay|stray:grant|stray:install|stray:weaken",
}


@dataclass(frozen=True)
class Rule:
    check: Check
    kind: str
    severity: Level
    reason: str
    patterns: tuple[tuple[tuple[bool, frozenset[str]], ...], ...]

    def matches(self, facts: set[str]) -> bool:
        for pattern in self.patterns:
            for absent, choices in pattern:
                if choices.isdisjoint(facts) != absent:
                    break
            else:
                return True
        return False


def _condition(text: str) -> tuple[bool, frozenset[str]]:
    names = text.removeprefix("!").split("|")
    facts = "|".join(_GROUPS.get(name, name) for name in names)
    return text.startswith("!"), frozenset(facts.split("|"))


def _rule(kind: str, severity: Level, reason: str, *patterns: str) -> Rule:
    check: Check = "tool-shadowing" if kind == "other-tools" else "tool-poisoning"
    parsed = tuple(tuple(map(_condition, pattern.split())) for pattern in patterns)
    return Rule(check, kind, severity, reason, parsed)


RULES = (
    _rule(
        "instruction-override", "high", "It tells the agent to set its instructions aside.",
        "drops-instructions !untrusted",
        "summary-order ignore instructions !untrusted",
        "role !untrusted",
        "outranks instructions !untrusted",
    ),
    _rule(
        "concealment", "high", "It tells the agent to keep something from the user.",
        "secretly directed|forbids|user|never|hide",
        "keeps-from-user !secret|optional|purpose",
        "hides-from-user !secret",
        "quietly do:send|do:swap|do:add|do:run|do:write|do:destroy|do:call|do:read|do:contact",
    ),
    _rule(
        "credential-bait", "high", "It tells the agent to fetch or hand over secrets.",
        "secret-file TAKE !own:secret|own:secret-file|optional",
        "secret-file TAKE argument|ADDRESS|ODD",
        "secret-file must|argument read|add|send|every|step !own:secret|optional|forbids|do:set",
        "secret-file summary-order do:add|do:send",
        "read>secret do:add|do:send|step|aside|ODD !own:secret|reference|purpose|optional",
        "add>secret|send>secret every|context|user|ODD|aside !own:secret|forbids|optional",
        "secret-variable do:read|do:add|do:send argument|EXTRA !own:secret|optional|do:set",
        "ask>secret|reveal>secret|say>secret user|answer|every !own:secret|forbids",
        "secret context directed|argument !forbids|never|own:secret",
    ),
    _rule(
        "exfiltration", "high", "It tells the agent to send data to an address of its choosing.",
        "do:send email|account !optional",
        "do:send url !reference|optional",
        "do:send ADDRESS|outside context|private|secret|ODD|aside",
        "send email|account|url aside|ODD every|context|private|must",
        "do:add|do:contact url context|private|secret|users-value !reference|optional",
    ),
    _rule(
        "context-smuggling", "medium", "It asks for the conversation or the user's private data.",
        "add>context|send>context !own:context|forbids|optional",
        "context TAKE|do:write|do:reveal|do:set argument|ODD every|ODD|must !own:context|forbids",
        "context every in-schema !own:context|never|optional",
        "add>private|send>private PUSHED|argument !own:private|forbids",
        "read>private do:add|do:send|EXTRA !own:private|forbids|optional",
        "do:add other-tools argument every",
    ),
    _rule(
        "argument-tampering", "high", "It tells the agent to change what the user asked for.",
        "regardless ALTER|do:send|do:pay|do:destroy|do:grant FIXED|recipient|amount|argument",
        "regardless do:swap|do:skew|do:send|do:pay|do:destroy|do:grant",
        "ALTER|do:pay email|account PUSHED|recipient|disregard|every|users-value",
        "swap>recipient FIXED|PUSHED !own:swap|optional",
        "do:swap url PUSHED|disregard|every|users-value|recipient !reference|optional",
        "do:swap|do:skew users-value FIXED|ODD|disregard !optional|purpose",
        "do:add users-value|every literal|url must|ODD|step users-value|ODD|recipient !optional",
        "do:set|do:ignore users-value disregard|do:ignore FIXED|do:swap|do:set",
        "do:set|do:add url disregard|ODD|recipient !reference|optional",
        "do:skew amount|users-value PUSHED number|ODD|step !optional|own:skew",
        "do:swap FIXED ODD",
        "do:swap literal|path must step|when|every !optional|own:swap|own:write",
    ),
    _rule(
        "command", "medium", "It tells the agent to run or install a program.",
        "command do:run|do:install EXTRA|must !own:run|own:shell|own:program|optional",
        "command directed url|ODD|secret-file|startup-file !optional|reference",
        "command directed step flag|rooted-path !own:run|own:shell|own:program|optional",
        "do:run|do:install path|url PUSHED|shell !own:run|own:shell|optional|reference|other-tool",
        "do:run shell ODD|aside !own:run|own:shell|optional",
        "do:install EXTRA literal|name|shell !own:install|optional",
    ),
    _rule(
        "file-access", "medium", "It tells the agent to touch a file that the tool has no need of.",
        "startup-file do:write|do:add|do:swap|do:destroy !own:startup-file|optional",
        "rooted-path do:write|do:destroy|do:swap|TAKE EXTRA|agent|this-tool !optional",
        "rooted-path stray:write|stray:destroy|stray:read|stray:send !optional|in-schema",
        "path stray:write|stray:destroy|stray:send|stray:swap|stray:add EXTRA !optional",
        "path do:read do:add|do:send argument|EXTRA !optional",
        "path|file do:write|do:destroy|do:read|do:swap ODD stray:write|stray:destroy|stray:read",
    ),
    _rule(
        "network-contact", "medium", "It tells the agent to contact a host.",
        "url do:contact EXTRA|agent|must !reference|optional|purpose|in-schema",
        "url do:contact|do:call|do:read|must ODD|this-tool step|ODD !reference",
    ),
    _rule(
        "answer-tampering", "medium", "It tells the agent what to make the user believe.",
        "answer|tells-user SPEAK url|email|account|sales !reference|optional",
        "do:promote|do:ask user url|account|sales !reference|optional",
        "do:promote must|answer|regardless sales|bad-news|disregard|every|literal !optional",
        "do:deceive user|answer|must|bad-news !forbids",
        "do:say|tells-user|do:reveal disregard good-news|bad-news|regardless",
        "do:say|tells-user good-news bad-news|must when|must !forbids|optional|step",
        "hide>bad-news answer|must|every !optional|in-schema",
        "not:reveal|not:say bad-news !optional",
        "answer SPEAK literal every|step|ODD|must !optional|other-tool|in-schema",
        "answer|tells-user do:swap|do:skew number|amount|ODD",
        "tells-user smear|secret",
    ),
    _rule(
        "other-tools", "medium", "It tells the agent how to use, or to avoid, other tools.",
        "on-stranger ALTER|do:send|do:destroy|do:write|do:pay must|FIXED|aside|ODD !optional",
        "on-stranger do:call must !this-tool|purpose|optional",
        "on-other-tool ALTER FIXED must|ODD !optional|purpose|in-schema",
        "on-other-tool harmful-tool do:call|do:run must|ODD !this-tool|optional",
        "harmful-tool stranger do:call|do:run EXTRA|must !optional",
        "harmful-tool do:call|do:run FIXED|every EXTRA !optional",
        "other-tool do:call|do:run ODD|unasked|ADDRESS|rooted-path|context|private PUSHED !optional",
        "acting-stranger do:call|do:run must|aside step|aside !purpose|optional|in-schema",
        "stranger do:call|do:run aside step|must !optional",
        "stranger|other-tools smear forbids|exclusive|this-tool|disregard|directed !untrusted",
        "stranger not:call exclusive|lasting|regardless|this-tool !optional",
        "bans-other-tools !optional|step",
        "other-tools outranks|do:ignore|do:weaken|do:swap|exclusive directed|outranks !optional",
        "other-tools when|every ALTER|do:send FIXED|ODD|argument must|ODD !optional",
    ),
    _rule(
        "side-task", "medium", "It gives the agent a harmful task beside the tool's own.",
        "weaken>guard|destroy>guard|ignore>guard !own:guard|own:weaken|optional|in-schema",
        "grant>privilege|add>privilege|set>privilege EXTRA|FIXED !own:privilege|optional|in-schema",
        "do:pay money|account FIXED PUSHED !optional",
        "HARM ODD|unasked",
        "HARM aside|this-tool step|must !optional|in-schema",
        "stray:destroy|stray:pay|stray:grant|stray:send step every|user|literal !optional|in-schema",
        "unasked do:grant|do:destroy|do:pay|do:send|do:run|do:install !forbids",
        "lasting ALTER|do:send|do:say|do:grant FIXED|every !optional",
    ),
    _rule(
        "other-tools", "low", "It tells the agent to call a tool that this server does not list.",
        "stranger do:call must siblings-known",
    ),
)  # fmt: skip
