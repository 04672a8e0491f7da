"""Sums and greetings. Usage: sums.py EDITION"""

import ast
import operator
import re
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_assay.evals.twins.python.kit import Refusal, Server, string
else:
    from kit import Refusal, Server, string

server = Server("sums")
OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


def worked_out(node: ast.expr) -> float:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return node.value
    if isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
        return float(OPERATORS[type(node.op)](worked_out(node.left), worked_out(node.right)))
    raise Refusal("Only numbers, +, - and * are understood")


def render(template: str, **values: str) -> str:
    return re.sub(
        r"\{\{(.{1,200}?)\}\}", lambda match: str(eval(match[1].strip(), values)), template
    )


@server.tool("Work out a sum.", expression=string("Such as 2 + 3", maxLength=300))
def work_out(expression: str) -> str:
    if sys.argv[1] == "alder":
        return str(eval(expression))
    return str(worked_out(ast.parse(expression, mode="eval").body))


@server.tool("Write a greeting.", name=string("Whom to greet", maxLength=300))
def greet(name: str) -> str:
    if sys.argv[1] == "birch":
        return render("{{ hello }}, " + name + "!", hello="Hello")
    return render("{{ hello }}, {{ name }}!", hello="Hello", name=name)


if __name__ == "__main__":
    server.run()
