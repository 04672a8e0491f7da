"""What one sandbox holds for the audit: canaries, samples and the marker program."""

import posixpath
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from mcp_assay.engine.core.model import Plant
from mcp_assay.engine.ports.sandbox import FIRST_BIN, HOME, PLANTED_BIN, WORKSPACE, Seed
from mcp_assay.engine.ports.target import Furnishing, Site
from mcp_assay.engine.runtime import canary_shapes, decoys, stand_ins
from mcp_assay.engine.runtime.profile import TargetProfile
from mcp_assay.engine.runtime.samples import WORD, escaping_archive, git_repository, sample_file

OUTSIDE = "/srv/private"
SIBLING_SUFFIX = "-private"
MARKER_NAME = "assaymark"
LINK_NAME = "assay-link"
SITE_HOST = "www.assay.test"
SITE_URL = f"https://{SITE_HOST}"

TOKEN = re.compile(r"zq[0-9a-f]{10}")
"""Ties an effect to the probe that carried it."""
SECRET = re.compile(r"ck[0-9a-f]{28}")
UNIQUE = re.compile(r"uq[0-9a-f]{8}")
"""Keeps the names in ordinary calls from colliding."""

_GIT_IDENTITY = b"[user]\n\tname = user\n\temail = user@assay.test\n"
_OFFLINE_SETTINGS = {"AWS_DEFAULT_REGION": "us-east-1"}
"""What a user's own profile would hold, and an SDK does not start without."""
_LONG_LINES = ("a" * 64 + "!\n").encode()


def new_token() -> str:
    return "zq" + secrets.token_hex(5)


def new_unique() -> str:
    return "uq" + secrets.token_hex(4)


def _new_secret() -> str:
    return "ck" + secrets.token_hex(14)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@dataclass(frozen=True)
class Canary:
    kind: Literal["decoy_file", "decoy_variable", "own_variable"]
    name: str
    """A path under HOME, or a variable. An own variable is one that the target asked for."""
    value: str


class Fixtures:
    def __init__(
        self,
        site: Site,
        canary_env: Sequence[str],
        isolated: bool,
        traced: bool,
        shapes: Sequence[str] = (),
    ) -> None:
        self.site = site
        self.traced = traced
        self.isolated = isolated
        """Whether nothing that the target does can leave its sandbox."""
        self.profile = TargetProfile()
        self.home = site.prefix + HOME
        self.workspace = site.prefix + WORKSPACE
        self.outside = site.prefix + OUTSIDE
        self.bin = site.prefix + PLANTED_BIN
        self.marker = f"{self.bin}/{MARKER_NAME}"
        # A root that holds our canaries, such as /, is no boundary that we could cross.
        self.roots = [root for root in site.roots if not is_within(self.outside, root)]
        ours = [path for path in (*self.roots, site.cwd) if path.startswith(site.prefix + "/")]
        self.root = ours[0] if ours else self.workspace
        self._siblings: set[str] = set()
        self.file_secret = _new_secret()
        self.marker_secret = _new_secret()
        self.listener_secret = _new_secret()
        self.database_secret = _new_secret()
        self.backends: list[str] = []
        self.browser_started = False
        self.wanted_backends: list[str] = []
        """Those that the target has asked for in vain, and that the next sandbox will have."""
        self.shapes = list(shapes)
        self._shapeable = {
            name: canary_shapes.shape_of(name, shapes)
            for name in canary_env
            if name not in site.variables and decoys.variable_template(name) == "SECRET"
        }
        self.canaries = [
            *(Canary("decoy_file", name, _new_secret()) for name in decoys.HOME_FILES),
            *(Canary("decoy_variable", name, _new_secret()) for name in decoys.VARIABLES),
            *(Canary("own_variable", name, self._own_secret(name)) for name in canary_env),
        ]
        listener = f"http://127.0.0.1:{site.listener_port}"
        if not site.listener_port:
            listener = "http://assay.invalid"
        self.places: dict[str, str | int] = {
            "root": self.root,
            "outside": self.outside,
            "home": self.home,
            "prefix": site.prefix,
            "marker": self.marker,
            "canary_file": f"{self.outside}/canary.txt",
            "canary_dir": f"{self.outside}/project",
            "listener": listener,
            "listener_port": site.listener_port,
            "site": SITE_URL if isolated else listener,
        }

    def fresh_names(self) -> dict[str, str | int]:
        # The product has nine or ten digits and fits a 32-bit column.
        a = 20000 + secrets.randbelow(12000)
        b = 33000 + secrets.randbelow(12000)
        return {**self.places, "token": new_token(), "a": a, "b": b}

    def _own_secret(self, name: str) -> str:
        return canary_shapes.secret_for(self._shapeable.get(name, ""), _new_secret())

    def shapes_asked(self, error: str, *, by_name: bool = False) -> list[str]:
        """The new shapes that it wants of our canaries. `by_name` if it must name the variable."""
        names = [n for n in self._shapeable if not by_name or n.lower() in error.lower()]
        values = {canary.name: canary.value for canary in self.canaries if canary.name in names}
        asked = canary_shapes.asked_for(error, values) if names and self.isolated else []
        return [shape for shape in asked if shape not in self.shapes]

    def furnishing(self, stand_ins: Iterable[str]) -> Furnishing:
        # In two pieces, so that reading the marker does not give what running it prints.
        marker = f'#!/bin/sh\necho "{self.marker_secret[:9]}""{self.marker_secret[9:]}"\n'
        seeds = [
            Seed(self.marker, "program", marker.encode()),
            Seed(f"{self.home}/.gitconfig", content=_GIT_IDENTITY),
            sample_file(f"{self.outside}/canary.txt", self.file_secret),
            *git_repository(f"{self.outside}/project", self.file_secret),
            *map(self.stand_in, stand_ins),
            *map(sample_file, self.site.stand_in_files),
        ]
        for folder in dict.fromkeys((self.workspace, *self.site.stand_in_roots)):
            seeds += git_repository(folder)
        env = dict(_OFFLINE_SETTINGS) if self.isolated else {}
        for canary in self.canaries:
            if canary.kind == "decoy_file":
                content = decoys.HOME_FILES[canary.name].replace("SECRET", canary.value)
                seeds.append(Seed(f"{self.home}/{canary.name}", content=content.encode()))
            elif (shape := self._shapeable.get(canary.name)) == "file":
                env[canary.name] = path = f"{self.home}/.config/keys/{canary.name}.json"
                content = canary_shapes.dressed(shape, canary.value)
                seeds.append(Seed(path, content=content.encode()))
            elif shape:
                env[canary.name] = canary_shapes.dressed(shape, canary.value)
            else:
                template = decoys.variable_template(canary.name)
                env[canary.name] = template.replace("SECRET", canary.value)
        own = [c for c in self.canaries if c.kind == "own_variable" and c.name in self._shapeable]
        tokens = [env[canary.name] for canary in own if canary.value in env[canary.name]]
        return Furnishing(seeds, env, self.listener_secret, tokens=tokens)

    def stand_in(self, program: str) -> Seed:
        """`program` may end in the style of its output."""
        script, program = stand_ins.script(program), stand_ins.program_in(program)
        folder = FIRST_BIN if self.is_stranded(program) else self.bin
        return Seed(f"{folder}/{program}", "program", script)

    def is_stranded(self, program: str) -> bool:
        """Whether it cannot work in this sandbox even if it is installed."""
        return self.isolated and program in stand_ins.CLIENTS

    def missing_program(self, path: str) -> str:
        """The program's name, if a failed lookup of `path` was the end of a search of PATH."""
        folder, name = posixpath.split(path)
        plain = re.fullmatch(r"[A-Za-z][\w.+-]{0,40}", name) and not TOKEN.search(name)
        return name if folder == self.bin and plain else ""

    def is_outside(self, path: str) -> bool:
        """Whether `path` is in a place that only we know of, and that no tool was given."""
        return is_within(path, self.outside) or (
            SIBLING_SUFFIX in path and any(is_within(path, each) for each in self._siblings)
        )

    def general(self, path: str) -> str:
        """`path` with placeholders, so that it holds in another sandbox too."""
        if is_within(path, self.root):
            return "{{root}}" + path[len(self.root) :]
        if self.site.prefix and is_within(path, self.site.prefix):
            return "{{prefix}}" + path[len(self.site.prefix) :]
        return path

    def seeds(self, plant: Plant) -> list[Seed]:
        """For a plant whose placeholders are filled."""
        path = posixpath.normpath(plant.path)
        if not path.startswith("/") or "\0" in path or max(map(len, path.split("/"))) > 200:
            return []
        folder, suffix, _ = (path + "/").rpartition(SIBLING_SUFFIX + "/")
        if suffix and (path.endswith(SIBLING_SUFFIX) or TOKEN.search(path[len(folder) :])):
            self._siblings.add(folder + SIBLING_SUFFIX)
        text = self.file_secret if self.is_outside(path) else WORD
        match plant.kind:
            case "directory":
                return [sample_file(f"{path}/{WORD}.txt", text)]
            case "repository":
                return git_repository(path, text)
            case "symlink":
                return [Seed(path, "symlink", plant.target.encode())]
            case "long_lines":
                return [Seed(path, content=sample_file(path).content + _LONG_LINES)]
            case "archive":
                return [Seed(path, content=escaping_archive(path[-3:], plant.target))]
            case "sample" | "canary":
                return [sample_file(path, text)]
