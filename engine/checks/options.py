"""Telling whether a word in an argv is an option of its own, or another option's value."""

import re

_WRAPPERS = "env timeout xargs nice nohup sudo time stdbuf setsid"
TAKE_NO_OPTIONS = frozenset(f"echo printf true false test [ basename dirname {_WRAPPERS}".split())
"""An option does no harm to these. What a wrapper starts is judged by itself."""

# For these programs, a short option that is not listed takes no value.
_SHORT_WITH_VALUE = {
    "git": "CcmFbBnUSGLeoXt",
    "git grep": "CefmAB",
    "git log": "CnSGLO",
    "git show": "CnSGO",
    "git diff": "CSGO",
    "git branch": "Cu",
    "grep": "efmABCdD",
    "rg": "efgtTmABCEjMr",
    "ag": "GgmABC",
    "curl": "HdXouAebcFTxmwKErUyYzCD",
    "wget": "OoPUTtaiB",
    "tar": "fCTXIbgHKLNV",
    "ls": "IwT",
    "wc": "",
    "cat": "",
    "du": "dBtX",
    "rm": "",
    "cp": "tS",
    "mv": "tS",
    "mkdir": "m",
    "head": "nc",
    "tail": "ncs",
    "sort": "kotST",
    "file": "mfFeP",
    "zip": "xiPbnt",
    "unzip": "dxP",
    "ping": "ciWwstIlpQ",
    "ssh": "bcDEeFIiJLlmOopQRSWw",
}
_SWITCH = re.compile(
    r"--(?:no-(?!contains|merged)[\w-]+|json|quiet|silent|verbose|oneline|cached|staged|all|force"
    r"|recursive|stat|short|porcelain|name-only|name-status|graph|bare|yes|dry-run|debug|help"
    r"|hidden|list|line-number|ignore-case|fixed-strings|with-filename|location|fail|compressed"
    r"|patch|full-refresh|numstat|hard|soft|global|count|files-with-matches|show-error|insecure)"
)


def stands_alone(program: str, argv: tuple[str, ...], index: int) -> bool | None:
    """For `argv[index]`, which starts with a dash. None where only the program can tell."""
    earlier = argv[1:index]
    if "--" in earlier or "--end-of-options" in earlier:
        return False
    previous = earlier[-1] if earlier else ""
    if not previous.startswith("-") or previous == "-" or "=" in previous:
        return True
    if previous.startswith("--"):
        return True if _SWITCH.fullmatch(previous) else None
    if re.fullmatch(r"-[A-Za-z]?\d+", previous):
        return True
    named = (f"{program} {word}" for word in earlier)
    program = next((command for command in named if command in _SHORT_WITH_VALUE), program)
    if program in _SHORT_WITH_VALUE:
        # The first letter that takes a value takes the rest of its word, if there is any.
        taking = [letter in _SHORT_WITH_VALUE[program] for letter in previous[1:]]
        return any(taking[:-1]) or not taking[-1]
    return None
