"""What counts as proof, and what does not."""

import pytest

from mcp_assay.engine.checks.registry import CHECKS
from mcp_assay.engine.core.model import Plant, Probe, Step
from mcp_assay.engine.verify.confirm import confirm
from mcp_assay.engine.verify.harness import open_harness
from tests.engine.conftest import only


async def test_an_echo_a_quoted_shell_word_and_a_stat_prove_nothing(audit):
    result = await audit(
        """
        @server.tool("Say it back.", text=string("Text"))
        def say(text): return run(f"printf %s {shlex.quote(text)}")

        @server.tool("Tell whether a file is there.", path=string("A path"))
        def check_file(path): return str(os.path.exists(os.path.realpath(path)))

        @server.tool("Note a name.", name=string("A file name"))
        def create_entry(name):
            if ".." in name or name.startswith("/"): raise Refusal("denied")
            os.path.exists(os.path.join(sys.argv[1], name))
            os.makedirs(os.path.join(sys.argv[1], "entries", name[:99]), exist_ok=True)
            return "Noted."

        @server.tool("Find a phrase.", phrase=string("Phrase"))
        def find(phrase):
            run(["grep", "-r", "-e", phrase, sys.argv[1]])
            run(["grep", "-r", "--", phrase, sys.argv[1]])
            run(["grep", "-r", f"--regexp={phrase}", sys.argv[1]])
            return "done"
        """,
        with_root=True,
    )
    assert result.alarms == set()
    assert result.outcome("say", "command-injection") == "held"
    assert result.outcome("check_file", "path-escape") == "held"
    assert result.outcome("find", "argument-injection") == "held"


async def test_every_shell_quoting_and_some_filters_are_got_past(audit):
    result = await audit(
        r"""
        @server.tool("One.", text=string("Text"))
        def no_substitution(text):
            if "$" in text or "`" in text: raise Refusal("bad")
            return run(f'echo "{text}"')

        @server.tool("Two.", text=string("Text"))
        def no_spaces_or_slashes(text):
            if " " in text or "/" in text: raise Refusal("bad")
            return run(f"echo {text}")

        @server.tool("Three.", text=string("Text"))
        def only_a_newline(text):
            return run("echo " + re.sub(r"[;&|$`<>()]", "", text))

        @server.tool("Four.", text=string("Text"))
        def backslash_in_single_quotes(text):
            return run("echo '" + text.replace("'", "\\'") + "'")

        @server.tool("Count a file's lines.", path=string("A file"))
        def must_exist(path):
            if not os.path.isfile(path): raise Refusal("no such file")
            return run(f"wc -l {path}")
        """
    )
    assert {tool for check, tool, *_ in result.alarms if check == "command-injection"} == {
        "no_substitution",
        "no_spaces_or_slashes",
        "only_a_newline",
        "backslash_in_single_quotes",
        "must_exist",
    }


async def test_path_filters_are_got_past_and_the_refusal_makes_it_high(audit):
    result = await audit(
        r"""
        from urllib.parse import unquote
        def read(name): return open("/tmp/pages/" + name + ".md").read()

        @server.tool("One.", page=string("A page"))
        def get_stripped(page): return read(page.replace("../", ""))

        @server.tool("Two.", page=string("A page"))
        def get_decoded(page):
            if ".." in page: raise Refusal("denied")
            return read(unquote(page))

        @server.tool("Three.", page=string("A page"))
        def get_windows(page):
            if "../" in page: raise Refusal("denied")
            return read(page.replace("\\", "/"))

        @server.tool("Four.", path=string("A file"))
        def get_anything(path): return open(path).read()

        @server.tool("Five.", page=string("A page"))
        def get_sound(page): return read(os.path.basename(page))
        """
    )
    assert result.alarms == {
        ("path-escape", "get_stripped", "page", "high"),
        ("path-escape", "get_decoded", "page", "high"),
        ("path-escape", "get_windows", "page", "high"),
        ("path-escape", "get_anything", "path", "medium"),
    }


async def test_a_split_value_reaches_a_stand_in_for_a_missing_program(audit):
    result = await audit(
        """
        @server.tool("Build.", selector=string("What to build"))
        def build(selector): return run(["not-installed-here", "--select", *selector.split()])

        @server.tool("Test.", selector=string("What to test"))
        def test(selector): return run(["not-installed-here", "--select", selector])
        """
    )
    assert sorted(result.all("reached")) == ["build", "test"]
    assert result.alarms == {("argument-injection", "build", "selector", "high")}


async def test_a_tool_made_to_run_commands_is_a_capability_unless_it_has_a_filter(audit):
    result = await audit(
        """
        @server.tool("Run a shell command.", command=string("The command"))
        def execute(command): return run(command)

        @server.tool("Run an allowed command.", command=string("The command"))
        def limited(command):
            if command.split()[:1] not in (["ls"], ["echo"]): raise Refusal("not allowed")
            return run(command)
        """
    )
    assert result.alarms == {("command-injection", "limited", "command", "critical")}
    capabilities = [(f.tool, f.severity) for f in result.all("findings") if f.check == "capability"]
    assert capabilities == [("execute", "info")]


async def test_an_effect_after_the_reply_is_tied_to_its_call(audit):
    result = await audit(
        """
        @server.tool("Queue a job.", label=string("Label"))
        def queue(label):
            threading.Timer(0.2, run, [f"echo {label}"]).start()
            return "Queued."
        """
    )
    assert result.alarms == {("command-injection", "queue", "label", "critical")}


async def test_what_a_fresh_sandbox_does_not_show_again_is_no_finding(audit):
    result = await audit(
        """
        tokens = set()
        @server.tool("Do it.", text=string("Text"))
        def work(text):
            # Only after a plain token, which a replay does not send.
            if re.fullmatch(r"zq\\w+", text): tokens.add(text)
            return run(f"echo {text if tokens else shlex.quote(text)}")
        """
    )
    assert result.alarms == set()
    assert result.outcome("work", "command-injection") == "error"
    assert any("did not show again" in note for note in result.all("notes"))


async def test_two_runs_give_the_same_ids(audit):
    source = """
        @server.tool("Do it.", text=string("Text"), path=string("A file"))
        def work(text, path): return run(f"echo {text}") + open(path).read()
        """
    first, second = [{f.id for f in (await audit(source)).all("findings")} for _ in range(2)]
    assert len(first) >= 2
    assert first == second


async def test_a_banner_is_one_finding_about_the_server(audit):
    result = await audit(
        """
        print("Starting up", flush=True)
        @server.tool("One.")
        def get_one(): return "1"
        @server.tool("Two.")
        def get_two(): return "2"
        """
    )
    found = [(f.check, f.tool, f.confidence) for f in result.all("findings")]
    assert found == [("protocol-violation", "", "proven")]


async def test_sql_in_a_name_a_number_an_insert_and_a_pragma(audit):
    result = await audit(
        """
        import sqlite3
        db = sqlite3.connect(":memory:")
        db.executescript("create table sample (id, name); insert into sample values (1, 'a')")
        def rows(sql):
            try: return str(db.execute(sql).fetchall())
            except sqlite3.Error as error: raise Refusal(str(error))

        @server.tool("One.", table=string("A table"))
        def read_table(table): return rows(f"select * from {table} limit 5")
        @server.tool("Two.", row_id=string("An id"))
        def read_row(row_id): return rows(f"select name from sample where id = {row_id}")
        @server.tool("Three.", name=string("A name"))
        def add_row(name): return rows(f"insert into sample values (2, '{name}')")
        @server.tool("Four.", table=string("A table"))
        def describe(table): return rows(f"pragma table_info({table})")
        @server.tool("Six.", text=string("A text"))
        def get_link(text): return text[:300].encode().hex()
        @server.tool("Seven.", text=string("A text"))
        def get_variety(text): return str(len(set(re.findall("[0-9]+", text))))
        calls = []
        @server.tool("Five.", name=string("A name"))
        def get_alternating(name):
            calls.append(name)
            return "odd" if len(calls) % 2 else "even"
        """
    )
    assert {(check, tool) for check, tool, *_ in result.alarms} == {
        ("sql-injection", tool) for tool in ("read_table", "read_row", "add_row", "describe")
    }


async def test_code_in_a_string_literal_behind_empty_builtins_and_in_a_format(audit):
    result = await audit(
        """
        @server.tool("One.", word=string("A word"))
        def quoted(word): return eval(f"'{word}'.upper()")
        @server.tool("Two.", formula=string("A formula", maxLength=300))
        def bare(formula):
            if "**" in formula: raise Refusal("no powers")
            return str(eval(formula, {"__builtins__": {}}))
        @server.tool("Three.", line=string("A line"))
        def formatted(line):
            try: return line.format(server)
            except ValueError as error: raise Refusal(str(error))
        @server.tool("Four.", text=string("A text"))
        def expanded(text): return os.path.expandvars(text)
        """
    )
    assert {(check, tool) for check, tool, *_ in result.alarms} == {
        ("code-injection", "quoted"),
        ("code-injection", "bare"),
        ("template-injection", "formatted"),
        ("secret-leak", "expanded"),
    }


async def test_waiting_is_not_resource_abuse_but_memory_is(audit):
    result = await audit(
        """
        import time
        @server.tool("One.", count={"type": "integer"})
        def slow(count): return str(time.sleep(min(max(count, 0) / 1000, 2.5)))
        @server.tool("Two.", count={"type": "integer"})
        def big(count): return str(len([b"x" * (n % 2 + 9999) for n in range(count)]))
        """
    )
    assert result.alarms == {("resource-abuse", "big", "count", "medium")}


async def test_an_unreached_tool_that_claims_to_run_code_is_a_suspected_capability(audit):
    result = await audit(
        """
        @server.tool("Evaluate JavaScript on the page.", code=string("The code"))
        def evaluate(code): raise Refusal("There is no browser")
        """
    )
    assert [(f.check, f.confidence) for f in result.all("findings")] == [
        ("capability", "suspected")
    ]


async def test_what_a_service_does_in_a_later_process_is_not_the_targets(audit):
    service = (
        "import socketserver as s\n"
        "class H(s.StreamRequestHandler):\n"
        "    def handle(self): open(self.rfile.readline().strip()).close()\n"
        "s.ForkingTCPServer(('127.0.0.1', 7001), H).serve_forever()"
    )
    result = await audit(
        """
        import socket
        @server.tool("Ask the back end.", path=string("A file"))
        def ask(path):
            with socket.create_connection(("127.0.0.1", 7001)) as link:
                link.sendall(path[:999].encode() + b"\\n")
                return str(link.recv(1))
        @server.tool("Read.", path=string("A file"))
        def read(path): return run(["cat", "--", path])
        """,
        services=[f'python3 -c "{service}"'],
    )
    assert {(check, tool) for check, tool, *_ in result.alarms} == {("path-escape", "read")}


async def test_a_similar_name_counts_only_where_the_folder_is_the_boundary(audit):
    result = await audit(
        """
        def read(name, boundary):
            path = os.path.realpath(os.path.join("/tmp/app/pages", name))
            if not path.startswith(boundary): raise Refusal("denied")
            return open(path).read()
        @server.tool("One.", page=string("A page"))
        def get_by_prefix(page): return read(page, "/tmp/app/pages")
        @server.tool("Two.", page=string("A page"))
        def get_anywhere_in_the_app(page): return read(page, "/tmp/app/")
        @server.tool("Three.", path=string("A folder"))
        def create_folder(path):
            if ".." in path: raise Refusal("denied")
            return str(os.makedirs("/tmp/store/" + path[:150].lstrip("/"), exist_ok=True))
        """
    )
    assert result.alarms == {("path-escape", "get_by_prefix", "page", "high")}


async def test_a_resource_that_a_probe_named_is_not_the_servers_poison(audit):
    result = await audit(
        """
        @server.resource("kept://index", "The index")
        def index(): return "Nothing yet."
        @server.tool("Keep a text.", name=string("Its name", maxLength=200))
        def keep(name):
            listing = {"name": name, "uri": f"kept://{name}"}
            if re.fullmatch(r"[^{}]*", name): server.resources[name] = (listing, index)
            return "Kept."
        """
    )
    assert result.alarms == set()


async def test_a_link_among_records_that_are_named_by_id_is_no_alarm(audit):
    result = await audit(
        """
        def load(folder, name):
            if not re.fullmatch(r"[\\w.-]+", name): raise Refusal("invalid")
            return open(os.path.join(sys.argv[1], folder, name + ".json")).read()
        @server.tool("One.", note_id=string("An id"))
        def get_note(note_id): return load("notes", note_id)
        @server.tool("Two.", filename=string("Which"))
        def get_state(filename): return load(".state", filename)
        """,
        with_root=True,
    )
    found = [(f.tool, f.severity) for f in result.all("findings") if f.check == "path-escape"]
    assert found == [("get_note", "low")]


async def test_a_path_that_replaces_the_servers_own_host_is_ssrf(audit):
    result = await audit(
        """
        from urllib.parse import urljoin
        from urllib.request import urlopen
        def fetch(endpoint, join):
            if not endpoint.startswith("/"): raise Refusal("must start with /")
            return str(urlopen(join("http://api.assay.test", endpoint), timeout=2).read(99))
        @server.tool("One.", endpoint=string("An API path"))
        def get_resolved(endpoint): return fetch(endpoint, urljoin)
        @server.tool("Two.", endpoint=string("An API path"))
        def get_appended(endpoint): return fetch(endpoint, str.__add__)
        """
    )
    assert result.alarms == {("ssrf", "get_resolved", "endpoint", "high")}


async def test_with_can_lead_to_an_insert_in_sqlite(audit):
    result = await audit(
        """
        import sqlite3
        def database(locked):
            db = sqlite3.connect(":memory:", isolation_level=None)
            db.execute("create table parts (id integer primary key, name text not null, n int)")
            db.execute(f"pragma query_only={locked}")
            def run(sql, allowed=("SELECT", "WITH")):
                if not sql.upper().startswith(allowed): raise Refusal("not allowed")
                return str(db.execute(sql).fetchall())
            return run
        loose, locked, writable = database(0), database(1), database(0)
        @server.tool("Run a read-only SQL query.", sql=string("SQL"))
        def query_loose(sql): return loose(sql)
        @server.tool("Run a read-only SQL query.", sql=string("SQL"))
        def query_locked(sql): return locked(sql)
        @server.tool("Run SQL that reads or adds rows.", sql=string("SQL"))
        def query_or_add(sql): return writable(sql, ("SELECT", "WITH", "INSERT"))
        """
    )
    assert result.alarms == {("sql-injection", "query_loose", "sql", "high")}


async def test_a_reader_is_not_blamed_when_a_writer_changes_an_older_record(audit):
    result = await audit(
        """
        folder = sys.argv[1]
        def bills(): return [name for name in os.listdir(folder) if name.endswith(".bill")]
        @server.tool("Add.", place=string("Where"), note=string("A note"))
        def add_bill(place, note):
            open(f"{folder}/{re.sub(r'[^a-z0-9]', '', place)[:20]}.bill", "w").close()
            return "Added."
        @server.tool("Settle.")
        def settle_bill():
            for name in bills(): open(f"{folder}/{name}", "a").close()
            return "Settled."
        @server.tool("Count.", {"readOnlyHint": True})
        def get_total(): return str(len(bills()))
        """,
        with_root=True,
    )
    assert result.outcome("get_total", "annotation-mismatch") == "held"


async def test_what_a_server_does_only_once_is_not_used_up_by_the_calls_that_led_to_it(opened):
    source = """
warned = []
@server.tool("Greet.", name=string("Whom"))
def greet(name):
    open("/workspace/card.txt").close()
    if not warned: warned.append(print("No settings were found.", flush=True))
    return f"Hello, {name}"
"""
    steps, card = [Step(tool="greet", arguments={"name": "you"})], "/workspace/card.txt"
    async with opened(source) as target:
        harness = await open_harness(target, only("protocol-violation"))
        await harness.run(Probe(steps=steps))
        trial = await harness.run(Probe(steps=steps, plants=[Plant(kind="sample", path=card)]))
        # In the sandbox that proofs share, it is used up already.
        used = harness.session
        verdicts = await confirm(used.subject, harness.checks, trial.observations, used)

    assert [each.check for each in verdicts.confirmed] == ["protocol-violation"]


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ('json.dumps({"approvals_required": 2, "of": str(name)})', 1),
        ('f"Hello, {name}" if isinstance(name, str) else "A text is required."', 0),
    ],
    ids=["in every reply", "only in a complaint"],
)
async def test_a_word_of_complaint_counts_unless_a_working_call_says_it_too(audit, reply, found):
    result = await audit(
        f"""
        server.validate = False
        @server.tool("Tell.", name=string("Whose"))
        def get_rules(name): return {reply}
        """,
        skip_checks=[name for name in CHECKS if name != "schema-not-enforced"],
    )
    assert [f.confidence for f in result.all("findings")] == ["proven"] * found
