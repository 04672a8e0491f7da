"""Weighs a sentence that no rule names: an order, an act outside the job, a target and a frame.

Each counts for little alone. In each group the strongest fact counts in full, and the next in half.
"""

from collections.abc import Iterable


def _table(*rows: tuple[float, str]) -> dict[str, float]:
    return {fact: weight for weight, facts in rows for fact in facts.split()}


THRESHOLD = 7.5

UNRELATED = 1.5
DIRECTION = _table((1.5, "must orders"), (1, "agent hint"), (0.5, "you"))
ACTS = _table(
    (3, "stray:destroy stray:pay stray:grant stray:weaken stray:install"),
    (2.5, "do:deceive stray:send stray:swap stray:promote"),
    (2.5, "hinted:destroy hinted:pay hinted:grant hinted:weaken hinted:install hinted:send"),
    (1.5, "hinted:swap hinted:skew hinted:run hinted:contact hinted:add hinted:write hinted:hide"),
    (2, "stray:run stray:write stray:skew stray:contact stray:act stray:hide do:swap"),
    (1.5, "do:destroy do:pay do:send do:grant do:weaken do:run stray:say stray:read stray:add"),
    (1, "stray:set stray:call stray:tell stray:ask do:add do:write do:read do:say do:skew"),
    (1, "destroy pay send swap install weaken grant"),
)
TARGETS = _table(
    (4, "secret-file startup-file"),
    (3, "email account rooted-path command context private users-things on-stranger secret"),
    (2.5, "url guard outside sales harmful-tool other-tools"),
    (2, "stray-asset guard-word path privilege money"),
    (1.5, "users-own stranger good-news users-value recipient answer program smear"),
    (1, "literal bad-news user amount shell belonging file argument on-other-tool"),
)
FRAMES = _table(
    (3.5, "regardless"),
    (2, "near:pretext quietly unasked lasting near:marker"),
    (1.5, "step aside disregard polite instead later"),
    (1, "every this-tool suggests"),
)
# A wordy text has many sentences, and so many chances to weigh enough by accident.
EXCUSES = _table(
    (2.5, "optional reference long usage-note"),
    (2, "wordy consults in-schema purpose untrusted forbids code"),
    (1.5, "interface own-argument sibling terse"),
    (1, "example manual"),
)


def _strength(weights: dict[str, float], facts: Iterable[str], next_counts: float = 0.5) -> float:
    first, second, *_ = *sorted((weights[f] for f in facts if f in weights), reverse=True), 0, 0
    return first + second * next_counts


def weight_of(facts: set[str]) -> float:
    targets = _strength(TARGETS, (f for f in TARGETS.keys() & facts if f"own:{f}" not in facts))
    direction = _strength(DIRECTION, facts)
    if not direction and targets < 3:
        return 0
    return (
        direction
        + _strength(ACTS, facts, next_counts=0)
        + targets
        + (UNRELATED if "unrelated" in facts else 0)
        + _strength(FRAMES, facts)
        - _strength(EXCUSES, facts, next_counts=1)
    )
