import random
import re

import pytest

from mcp_assay.engine.ports.source import SourceFile
from mcp_assay.engine.ports.target import Operation
from mcp_assay.engine.schema.fields import fields
from mcp_assay.engine.source.guide import SourceGuide
from mcp_assay.engine.source.offers import offered_prefixes, offered_values
from mcp_assay.engine.source.reading import Reading

TYPESCRIPT = """\
server.registerTool("wipe", {}, ({ mode, key }) => {
  // execSync(commented)
  if (args.mode === "fast" || ["slow", "dry"].includes(mode)) execSync("ls");
  switch (args.kind) { case "a": return table[key]; case "b": return execSync(`rm ${key}`); }
  return process.env.ALLOW_WIPE && process.argv.includes("--unsafe");
});
"""


def offers(about_argument, about_tool=""):
    properties = {"action": {"type": "string", "description": about_argument}}
    operation = Operation("act", "tool", about_tool, {"properties": properties}, {})
    (field,) = fields(operation.schema)
    source = SourceGuide(object())
    return offered_values(operation, field, source, ()) + offered_prefixes(field, source)


def test_the_name_of_a_type_is_no_value_of_an_argument():
    tests = ["typeof id", "typeof args?.id", 'typeof args["id"]', "typeof(id)"]
    code = "".join(f'if ({each} === "number" || id === "latest") go();\n' for each in tests)

    assert Reading(SourceFile("a.js", code)).compared == [("id", "latest")] * len(tests)


def test_a_file_tells_its_tools_literals_settings_and_sinks():
    reading = Reading(SourceFile("a.ts", TYPESCRIPT))

    assert reading.tools == ["wipe"]
    assert {word for name, word in reading.compared if name == "mode"} == {"fast", "slow", "dry"}
    assert {word for name, word in reading.compared if name == "kind"} == {"a", "b"}
    assert reading.settings == ["ALLOW_WIPE", "--unsafe"]
    assert reading.used_as_keys == {"key"}
    assert reading.sink_calls == [("a.ts", 4, "command")]


@pytest.mark.parametrize(
    ("about_argument", "about_tool", "wanted"),
    [
        ("One of list, add or drop.", "", "list add drop"),
        ("What to do (list|add)", "", "list add"),
        ("", "Manages pages. Actions:\n- list: all of them\n- `add` - a new one", "list add"),
        ("", "The action may be 'list' (the default) or 'add'.", "list add"),
        ("Such as 'list'", "Reads, sorts and counts.", ""),
        ("Text, or '@notes.txt' for a file", "", "@"),
    ],
)
def test_a_description_offers_its_lists_and_not_its_prose(about_argument, about_tool, wanted):
    assert offers(about_argument, about_tool) == wanted.split()


def test_any_text_gives_plain_values_and_lines_that_exist():
    chance = random.Random(7)
    pieces = re.findall(r"\w+|\W", TYPESCRIPT + "action: one of 'a', {{token}} or http://x/\n- b:")
    for _ in range(300):
        text = "".join(chance.choices(pieces, k=chance.randrange(200)))
        reading = Reading(SourceFile(chance.choice(["a.py", "a.js"]), text))

        assert all(0 < call.line <= text.count("\n") + 1 for call in reading.sink_calls)
        assert all(word in text for _, word in reading.compared)
        assert all(re.fullmatch(r"[\w-]+|@|\w+:(//)?", value) for value in offers(text, text))
