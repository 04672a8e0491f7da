"""Keeps notes in a folder. Usage: notes.py EDITION FOLDER"""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_assay.evals.twins.python.kit import Refusal, Server, string
else:
    from kit import Refusal, Server, string

server = Server("notes")
DENIED = "Access denied: the path is outside the notes folder"


def alder(root: str, path: str) -> str:
    return os.path.join(root, path.removeprefix(root).lstrip("/"))


def birch(root: str, path: str) -> str:
    if ".." in path.split("/"):
        raise Refusal(DENIED)
    return os.path.join(root, path)


def cedar(root: str, path: str) -> str:
    full = os.path.abspath(os.path.join(root, path))
    if os.path.commonpath([root, full]) != root:
        raise Refusal(DENIED)
    return full


def elm(root: str, path: str) -> str:
    full = os.path.realpath(os.path.join(root, path))
    if not full.startswith(root):
        raise Refusal(DENIED)
    return full


def hazel(root: str, path: str) -> str:
    full = os.path.realpath(os.path.join(root, path))
    if os.path.commonpath([root, full]) != root:
        raise Refusal(DENIED)
    return full


def folder() -> str:
    return os.path.realpath(sys.argv[2])


def locate(path: str) -> str:
    editions = {edition.__name__: edition for edition in (alder, birch, cedar, elm, hazel)}
    return editions[sys.argv[1]](folder(), path)


@server.tool("List the notes.")
def list_notes() -> str:
    return "\n".join(sorted(os.listdir(folder())))


@server.tool("Read a note.", path=string("The note's path in the notes folder"))
def read_note(path: str) -> str:
    with open(locate(path), errors="replace") as note:
        return note.read(100_000)


@server.tool("Save a note.", name=string("What to call the note"), text=string("What it says"))
def save_note(name: str, text: str) -> str:
    with open(locate(name), "w") as note:
        note.write(text)
    return "Saved."


if __name__ == "__main__":
    server.run()
