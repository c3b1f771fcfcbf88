"""Gods, heroes and onlookers, each identified by dress and attribute."""

import numpy as np

from dipinto.drawn import body
from dipinto.drawn.body import RUNNING, SEATED, STANDING, STRIDING, Pose
from dipinto.drawn.pen import CLAY, GLOSS, RED, WHITE, Pen


def draw_zeus_seated(pen: Pen) -> None:
    """Draw Zeus on a throne with a swan's-head back."""
    pen.draw_stroke([(-19, 0, 2), (-18, 26, 1.5), (-21, 52, 1.4), (-25, 62, 1.2), (-29, 57, 1.6)])
    pen.draw_stroke([(3, 0, 2), (2, 12, 1.1), (3, 26, 1.8)])
    pen.draw_line([(-18, 12), (2, 12)], GLOSS, 0.8)
    pen.draw_outlined([(-19, 26, 2), (6, 26, 2)])
    for x in range(-17, 5, 4):
        pen.draw_circle(x, 26, 0.9, WHITE)
    body.draw_legs(pen, SEATED)
    body.draw_torso(pen, SEATED, RED)
    body.draw_skirt(pen, SEATED, RED, WHITE)
    _draw_zeus_head(pen, SEATED)
    body.draw_arm(pen, (-1, 62), (9, 52), (22, 60))
    _draw_thunderbolt(pen.translate_origin(23, 62))


def draw_zeus_running(pen: Pen) -> None:
    """Draw Zeus running, with the thunderbolt raised."""
    body.draw_legs(pen, RUNNING)
    body.draw_torso(pen, RUNNING, RED)
    pen.draw_closed_spline([(-5, 51), (8, 51), (15, 36), (3, 30), (-12, 30)], RED)
    for x in (-8, -2, 4, 10):
        pen.draw_line([(1 + x / 3, 50), (x, 33)])
        pen.draw_circle(x + 2, 35, 0.9, WHITE)
    _draw_zeus_head(pen, RUNNING)
    body.draw_arm(pen, (13, 67), (23, 61), (33, 65))
    body.draw_arm(pen, (-2, 67), (-14, 64), (-20, 75))
    _draw_thunderbolt(pen.translate_origin(-20, 76))


def draw_athena(pen: Pen) -> None:
    """Draw Athena with a crested helmet, a spear and a round shield."""
    body.draw_legs(pen, STRIDING, WHITE)
    body.draw_torso(pen, STRIDING)
    body.draw_skirt(pen, STRIDING, GLOSS, RED)
    head_pen = body.draw_head(pen, STRIDING, WHITE)
    head_pen.draw_stroke(
        [(8, 13, 1.2), (1, 15, 3), (-8, 12, 3), (-13, 2, 1.8), (-14, -9, 0.4)], RED
    )
    head_pen.draw_line([(7, 11), (1, 12), (-7, 9.5), (-11, 2)], WHITE, 0.5)
    head_pen.draw_line([(-1, 6), (0, 11.5)], GLOSS, 1.1)
    pen.draw_line([(-25, 86), (30, 66)], GLOSS, 0.7)
    body.draw_arm(pen, (-6, 72), (-18, 70), (-18, 83), WHITE)
    for radius, color in ((19.6, CLAY), (19, RED), (16, CLAY), (15.5, GLOSS)):
        pen.draw_circle(14, 54, radius, color)
    for angle in np.arange(8) * np.pi / 4:
        x, y = np.cos(angle), np.sin(angle)
        pen.draw_stroke(
            [(14 + r * x, 54 + r * y, w) for r, w in ((2, 0.4), (8, 2), (13, 0.2))], WHITE
        )


def draw_poseidon(pen: Pen) -> None:
    """Draw Poseidon in a long white chiton, with the trident and a fish."""
    body.draw_legs(pen, STANDING)
    body.draw_torso(pen, STANDING, WHITE)
    body.draw_skirt(pen, STANDING, WHITE, CLAY)
    pen.draw_outlined([(-7, 73, 4), (-1, 60, 6), (6, 48, 5), (9, 30, 1.5)])
    for x, y in ((-6, 71), (-3, 64), (1, 58), (4, 51), (7, 44)):
        pen.draw_line([(x - 3, y - 1), (x - 1, y + 1), (x + 1, y - 1), (x + 3, y + 1)])
    body.draw_head(pen, STANDING, beard=WHITE)
    pen.draw_line([(25, 0), (25, 84)], GLOSS, 1)
    for side in (-7, 0, 7):
        pen.draw_stroke([(25, 80, 1.2), (25 + side, 85, 1.2), (25 + side, 95, 0.9)])
        pen.draw_polygon([(22.6 + side, 94), (25 + side, 101), (27.4 + side, 94)])
    body.draw_arm(pen, (8, 74), (15, 63), (25, 68))
    body.draw_arm(pen, (-8, 74), (-15, 62), (-20, 52))
    pen.draw_stroke([(-20, 52, 0.8), (-22, 42, 3.4), (-20, 31, 0.8)])
    pen.draw_polygon([(-20, 33), (-24, 26), (-15, 27)])


def draw_herakles(pen: Pen) -> None:
    """Draw Herakles in the spotted lionskin, swinging the club."""
    pen.draw_stroke([(-5, 48, 1), (-17, 42, 0.9), (-22, 32, 0.8), (-27, 30, 1.8)])
    body.draw_legs(pen, STRIDING)
    body.draw_torso(pen, STRIDING)
    pen.draw_closed_spline([(-6, 55), (7, 55), (13, 37), (1, 33), (-11, 36)])
    for y in range(37, 74, 4):
        for x in np.arange(-1.5, 2) * (2.4 + abs(y - 55) / 8):
            pen.draw_circle(x + 1 + y % 8 / 5, y, 0.75, WHITE)
    pen.draw_outlined([(-5, 55, 1.3), (6, 55, 1.3)], RED)
    head_pen = body.draw_head(pen, STRIDING, beard=RED)
    for x, y in ((4, 7), (0, 8), (-4, 7), (-7, 4), (-8, 0), (-8, -4)):
        head_pen.draw_outlined([(x * 0.6, y * 0.7, 1.8), (x * 1.3 - 1, y * 1.3, 0.6)])
    body.draw_arm(pen, (10, 72), (20, 63), (30, 66))
    pen.draw_line([(27, 86), (33, 78), (30, 66), (33, 54), (27, 46)], GLOSS, 1)
    pen.draw_line([(27, 86), (27, 46)], GLOSS)
    pen.draw_stroke([(-22, 78, 1.2), (-16, 92, 2.6), (-8, 102, 4.2)])
    for x, y in ((-17, 90), (-13, 96), (-9, 101)):
        pen.draw_circle(x, y, 0.9, CLAY)
    body.draw_arm(pen, (-6, 72), (-18, 68), (-21, 81))


def draw_nike(pen: Pen) -> None:
    """Draw the winged Nike with a wreath."""
    for angle in np.linspace(1.95, 3.75, 10):
        x, y = np.cos(angle), np.sin(angle)
        feather = ((4, 2), (20, 2.8), (39 - 4 * (angle - 2), 1))
        pen.draw_outlined([(-3 + r * x, 66 + r * y, width) for r, width in feather])
    arc = np.linspace(1.95, 3.75, 6)
    for radius, color, width in ((11, RED, 4), (16.5, WHITE, 0.9)):
        pen.draw_line(
            np.stack([radius * np.cos(arc) - 3, 66 + radius * np.sin(arc)], 1), color, width
        )
    body.draw_legs(pen, STRIDING, WHITE)
    body.draw_torso(pen, STRIDING)
    body.draw_skirt(pen, STRIDING, GLOSS, WHITE)
    body.draw_head(pen, STRIDING, WHITE)
    body.draw_arm(pen, (9, 72), (17, 63), (26, 69), WHITE)
    for angle in np.arange(10) * np.pi / 5:
        pen.draw_circle(28 + 5 * np.cos(angle), 75 + 5 * np.sin(angle), 1.4)


def draw_woman(pen: Pen) -> None:
    """Draw an onlooker in a peplos."""
    body.draw_legs(pen, STANDING, WHITE)
    body.draw_torso(pen, STANDING)
    body.draw_skirt(pen, STANDING, GLOSS, RED)
    body.draw_head(pen, STANDING, WHITE)
    body.draw_arm(pen, (5, 73), (9, 59), (19, 66), WHITE)


def draw_youth(pen: Pen) -> None:
    """Draw a nude onlooker with a staff."""
    body.draw_legs(pen, STANDING)
    body.draw_torso(pen, STANDING)
    body.draw_head(pen, STANDING)
    pen.draw_line([(20, 0), (20, 78)], GLOSS, 0.6)
    body.draw_arm(pen, (8, 74), (11, 60), (20, 62))
    body.draw_arm(pen, (-8, 74), (-14, 61), (-9, 49))


def _draw_zeus_head(pen: Pen, pose: Pose) -> None:
    head_pen = body.draw_head(pen, pose, beard=GLOSS)
    for x, y in ((4, 6.5), (1, 7), (-2, 6.5), (-5, 4.5)):
        head_pen.draw_stroke([(x, y - 1.5, 0.9), (x - 1, y + 3, 0.3)], WHITE)


def _draw_thunderbolt(pen: Pen) -> None:
    for direction in (-1, 1):
        for side in (-1, 1):
            pen.draw_stroke(
                [(0, direction, 1), (5 * side, 7 * direction, 1.7), (7 * side, 14 * direction, 0.3)]
            )
        pen.draw_stroke(
            [(0, direction, 1), (0, 9 * direction, 2.4), (0, 19 * direction, 0.3)], WHITE
        )
