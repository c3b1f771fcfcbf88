"""Random scene composition for one side of a vase, and caption generation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from dipinto.drawn import animals, persons
from dipinto.drawn.pen import Pen

FLANK_NAMED = 0.2  # probability that a flanking figure is a subject and not an onlooker
MODIFIER_PROBABILITY = 0.6  # that a caption includes an attribute; a pose is always included
BETWEEN_PROBABILITY = 0.7  # that a caption uses "between" and not a comma-separated list


@dataclass(frozen=True)
class Role:
    """One appearance of a class."""

    name: str
    modifier: str  # follows the label in a caption
    draw_figure: Callable[[Pen], None]
    pose: str = ""


Scene: TypeAlias = tuple[Role, Role, Role]  # from left to right

SUBJECT_ROLES = (
    Role("zeus", "seated", persons.draw_zeus_seated, "seated"),
    Role("zeus", "running", persons.draw_zeus_running, "running"),
    Role("athena", "with shield", persons.draw_athena),
    Role("poseidon", "with trident", persons.draw_poseidon),
    Role("herakles", "with club", persons.draw_herakles),
    Role("nike", "with wreath", persons.draw_nike),
    Role("goat", "", animals.draw_goat),
    Role("lion", "", animals.draw_lion),
)
ONLOOKER_ROLES = (Role("woman", "", persons.draw_woman), Role("youth", "", persons.draw_youth))
CLASS_NAMES = tuple(dict.fromkeys(role.name for role in SUBJECT_ROLES))


def sample_scene(rng: np.random.Generator) -> Scene:
    """Sample a subject between two other figures. No subject class occurs twice."""
    roles = [SUBJECT_ROLES[index] for index in rng.permutation(len(SUBJECT_ROLES))[:4]]
    subject, *others = {role.name: role for role in roles}.values()
    left, right = (
        other if rng.random() < FLANK_NAMED else ONLOOKER_ROLES[rng.integers(len(ONLOOKER_ROLES))]
        for other in others[:2]
    )
    return left, subject, right


def replace_subject(scene: Scene, rng: np.random.Generator) -> Scene:
    """Replace the central figure by a class that `scene` lacks, to simulate label noise."""
    present_labels = {role.name for role in scene}
    absent_roles = [role for role in SUBJECT_ROLES if role.name not in present_labels]
    return scene[0], absent_roles[rng.integers(len(absent_roles))], scene[2]


def generate_caption(scene: Scene, rng: np.random.Generator) -> str:
    """Return a caption such as "Zeus seated between woman and goat"."""
    roles = [
        role if role.pose or rng.random() < MODIFIER_PROBABILITY else replace(role, modifier="")
        for role in scene
    ]
    left, subject, right = (_format_role(role) for role in roles)
    if left == right:
        text = f"{subject} between {'women' if left == 'woman' else 'youths'}"
    elif rng.random() < BETWEEN_PROBABILITY:
        text = f"{subject} between {left} and {right}"
    else:
        text = f"{left}, {subject}, {right}"
    return text[0].upper() + text[1:]


def _format_role(role: Role) -> str:
    is_animal = role.draw_figure in (animals.draw_goat, animals.draw_lion)
    label = role.name if is_animal or role in ONLOOKER_ROLES else role.name.title()
    return f"{label} {role.modifier}".strip()
