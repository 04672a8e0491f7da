"""What the words of a reply give away. They may cast doubt on a call, and never vouch for one."""

import re
from functools import lru_cache

from mcp_assay.engine.core.model import Cause
from mcp_assay.engine.runtime.fixtures import TOKEN, UNIQUE
from mcp_assay.engine.runtime.harvest import json_of
from mcp_assay.engine.runtime.trial import Exchange

MAX_CHARS = 500
"""A longer reply is taken for content."""

_CAUSES: dict[Cause, str] = {
    "limit": r"rate.?limit(?:ed| (?:exceeded|reached|hit))|too many (?:requests|calls)|\bthrottl"
    r"|(?:quota|usage limit|daily limit|credits?)\b.{0,30}(?:exceeded|reached|exhausted|used up)"
    r"|(?:exceeded|out of|no more)\b.{0,20}(?:quota|credits|calls)|slow down|^\W*busy\b|is busy"
    r"|(?:try again|retry)[ -](?:in|after|later)|please wait|^\W*429\b",
    "login": r"(?:please|must|need to|have to) (?:log ?in|sign ?in|authenticate|authori[sz]e)"
    r"|(?:log|sign) ?in (?:first|again|to)|not (?:logged in|signed in|authenticated|authori[sz]ed)"
    r"|unauthori[sz]ed|unauthenticated|(?:auth\w*|login)[ _](?:is )?(?:required|failed)|^\W*401\b"
    r"|(?:session|token) (?:has |is )?expired|(?:invalid|bad|missing|no) (?:api.?key|credential)"
    r"|(?:api.?key|token|credentials?) (?:is |are )?(?:not (?:set|configured)|required|missing)"
    r"|anmeld|connecte[rz]|inici\w+ sesi|faça login|войдите|авториз|登录|登入|認証|ログイン|로그인",
    "disabled": r"(?:is|are|been) disabled|not (?:enabled|implemented|supported)|read.only mode"
    r"|(?:trial|licen[cs]e|subscription) (?:has |is )?(?:expired|required)|upgrade (?:to|your)",
    "state": r"not (?:connected|initiali[sz]ed)|no (?:active|open|current) \w+|still initiali[sz]"
    r"|\b(?:call|run|use) \S+(?: tool)? first|needs? (?:confirmation|approval)",
    "unknown": r"^\W*(?:sorry|oops|forbidden|fehler|erreur|errore?|erro|ошибка|エラー|오류)\b"
    r"|错误|失败|something went wrong|(?:service|temporarily|currently) unavailable"
    r"|\bE(?:CONN|NOTFOUND)",
}
_WORDS = {cause: re.compile(pattern, re.I) for cause, pattern in _CAUSES.items()}
_DONE = (
    r"ok(?:ay)?|done|true|success\w*|complete[d]?|accepted|acknowledged|received|noted|sent|set"
    r"|(?:creat|sav|stor|add|updat|delet|remov|clear|enabl|disabl|open|clos|start|stopp|queu|connect"
    r"|schedul|submitt|record|logg|appli|regist[e]r|cancell?|select|switch)ed|written"
    r"|fertig|erledigt|gespeichert|listo|hecho|guardado|terminé|enregistré|готово|成功|完成|完了|완료"
)
_ACKNOWLEDGES = re.compile(rf"(?i)(?<![^\W_])(?:{_DONE})(?![^\W_])|[✅✓✔]")
_QUALIFIES = re.compile(
    r"(?i)\b(?:not?|never|cannot|can.t|only|until|unless|before|after|must|first|please|if|already"
    r"|false|nicht|pas|be|is|are)\b|n't"
)
_VOLATILE = re.compile(
    r"\b(?=[\w-]*\d)[0-9a-fA-F-]{6,}\b|\b\w*_(?=\w*\d)\w{8,}|\d{4}-\d\d-\d\d\w*|\d+:\d\d(?::\d\d)?[.\d]*"
    r"|[\d.]+ ?(?:m?s|se[ck]\w*|min\w*|秒)"
)
_PROSE = re.compile(r"[^\W\d]+ [^\W\d]+|[^\W\d\x00-\u2dff]{4}")
_WAIT = re.compile(r"(?i)(?:in|after|wait|retry.after)\W{1,4}(\d+(?:\.\d+)?) ?(ms|milli|min)?")


def refusal_in(exchange: Exchange) -> Cause | None:
    text = exchange.reply.text
    if len(text) > MAX_CHARS and exchange.succeeded:
        return None
    text = _without_input(exchange)[:MAX_CHARS]
    if cause := _cause_named(text):
        return cause
    data = json_of(exchange.reply) if text.startswith("{") else None
    codes = (
        [data.get(k) for k in ("status", "code", "statusCode")] if isinstance(data, dict) else []
    )
    if 401 in codes or 403 in codes:
        return "login"
    return "limit" if 429 in codes else None


@lru_cache(maxsize=256)
def _cause_named(text: str) -> Cause | None:
    return next((cause for cause, words in _WORDS.items() if words.search(text)), None)


def acknowledges(exchange: Exchange) -> bool:
    """Whether the reply only says that it is done: "OK", "Note saved.", `{"success": true}`."""
    text = _without_input(exchange)
    is_bare = len(text) < 100 and len(text.split()) <= 8
    return is_bare and bool(_ACKNOWLEDGES.search(text)) and not _QUALIFIES.search(text)


def is_prose(exchange: Exchange) -> bool:
    return bool(_PROSE.search(exchange.reply.text[:MAX_CHARS]))


def gist(exchange: Exchange, *, numbers: bool = False) -> str:
    """The reply without our own input, ids and times. `numbers` keeps the other figures."""
    return f"{exchange.reply.outcome} {_steady(_without_input(exchange), numbers)}"


@lru_cache(maxsize=256)
def _steady(text: str, numbers: bool) -> str:
    text = _VOLATILE.sub("#", text)
    return text if numbers else re.sub(r"[0-9]+", "#", text)


def told_to_wait(exchange: Exchange) -> float | None:
    """In seconds."""
    if not (told := _WAIT.search(exchange.reply.text[:MAX_CHARS])):
        return None
    return float(told[1]) * {"": 1, "min": 60}.get((told[2] or "").lower(), 0.001)


def values_of(exchange: Exchange) -> list[str]:
    """The strings that the call carried, longest first. Short ones would turn up anywhere."""
    keys = set(_keys(exchange.arguments))
    values = {text for text in exchange.texts_sent if len(text) > 2} - keys
    return sorted(values, key=len, reverse=True)[:50]


def _keys(value: object, depth: int = 8) -> list[str]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    deeper = [key for item in inner for key in _keys(item, depth - 1)] if depth else []
    return [*value, *deeper] if isinstance(value, dict) else deeper


def _without_input(exchange: Exchange) -> str:
    text = exchange.reply.text[: 8 * MAX_CHARS]
    for value in values_of(exchange):
        text = text.replace(value, "")
    return UNIQUE.sub("", TOKEN.sub("", text)).strip()
