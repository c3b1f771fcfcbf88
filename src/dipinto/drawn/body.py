"""Body parts in black-figure style: facing right, feet at y = 0, about 95 units tall."""

from dataclasses import dataclass

import numpy as np

from dipinto.drawn.pen import CLAY, GLOSS, RED, WHITE, Color, Pen, Point

HEAD_PROFILE = (
    *((-5.5, 3), (-2, 6.8), (3, 6.2), (5.2, 3.2), (5.8, 1.4), (8.2, -1.8), (5.9, -2.4)),
    *((6.1, -3.8), (5.5, -4.3), (5.6, -6.2), (1.5, -6.4), (-3.5, -4)),
)


@dataclass(frozen=True)
class Pose:
    """Joint positions in figure coordinates."""

    hip: Point
    chest: Point
    legs: tuple[tuple[Point, Point], tuple[Point, Point]]  # knee and ankle; the far leg first


STANDING = Pose((0, 48), (0, 71), (((-2, 26), (-7, 4)), ((6, 26), (7, 4))))
STRIDING = Pose((0, 46), (2, 69), (((-8, 25), (-18, 4)), ((12, 26), (15, 4))))
RUNNING = Pose((0, 42), (6, 64), (((-11, 22), (-29, 14)), ((19, 31), (19, 4))))
SEATED = Pose((-6, 34), (-7, 59), (((13, 32), (9, 4)), ((17, 33), (19, 4))))


def draw_legs(pen: Pen, pose: Pose, skin: Color = GLOSS) -> None:
    """Draw both legs and feet."""
    for knee, ankle in pose.legs:
        thigh = np.average([pose.hip, knee], 0, (3, 2))
        calf = np.average([knee, ankle], 0, (2, 1)) - (0.8, 0)
        pen.draw_outlined(
            [(*pose.hip, 5.5), (*thigh, 6), (*knee, 2.9), (*calf, 3.7), (*ankle, 1.6)], skin
        )
        x, y = ankle
        toe = (x + 10, 0.6) if y < 6 else (x - 1, y - 11)
        pen.draw_stroke(
            [(x - 0.5, y - 1.8, 2.1), (*np.mean([(x, y - 2), toe], 0), 1.6), (*toe, 0.6)], skin
        )


def draw_torso(pen: Pen, pose: Pose, color: Color = GLOSS) -> None:
    """Draw a torso with broad shoulders and a narrow waist_x."""
    (x, y), (chest_x, chest_y) = pose.hip, pose.chest
    waist_x = x + (chest_x - x) / 3
    left = [
        (x - 7, y - 2),
        (waist_x - 5, y + 8),
        (chest_x - 9, chest_y - 2),
        (chest_x - 10, chest_y + 4),
        (chest_x - 3, chest_y + 7),
    ]
    right = [
        (chest_x + 3, chest_y + 7),
        (chest_x + 10, chest_y + 4),
        (chest_x + 9, chest_y - 3),
        (waist_x + 5, y + 8),
        (x + 6, y - 2),
    ]
    pen.draw_closed_spline(left + right, color)
    for side in (-1, 1):
        pen.draw_line(
            [
                (chest_x, chest_y + 2),
                (chest_x + side, chest_y - 2),
                (chest_x + 6 * side, chest_y - 3),
            ]
        )


def draw_skirt(pen: Pen, pose: Pose, color: Color, trim: Color) -> None:
    """Draw a long garment from the belt down, with folds and a dotted hem."""
    (x, y), ((far_knee, far_ankle), (knee, ankle)) = pose.hip, pose.legs
    is_seated = abs(knee[1] - y) < 5
    back = [
        (x - 5, y + 9),
        (x - 8, y - 3),
        (far_knee[0] - 7, far_knee[1] - 6),
        (far_ankle[0] - 5, 6),
    ]
    front = [
        (x + 5, y + 9),
        (x + 8, y + 6 * is_seated),
        (knee[0] + 4, knee[1] + 2),
        (ankle[0] + 5, 6),
    ]
    edges = np.array([back, front])
    pen.draw_polygon(np.concatenate([edges[0], edges[1, ::-1]]), color)
    for edge in edges:
        pen.draw_line(edge, color, 1.2)
    for fraction in (0.2, 0.4, 0.6, 0.8):
        pen.draw_line(edges[0] * fraction + edges[1] * (1 - fraction))
    pen.draw_outlined([(*edges[0, -1] + (1, 1), 2.2), (*edges[1, -1] + (-1, 1), 2.2)])
    for dot_x in np.arange(edges[0, -1, 0] + 1.5, edges[1, -1, 0], 3.2):
        pen.draw_circle(dot_x, 7, 0.9, trim)
    pen.draw_outlined([(*edges[0, 0], 1), (*edges[1, 0], 1)], trim)


def draw_arm(pen: Pen, shoulder: Point, elbow: Point, hand: Point, skin: Color = GLOSS) -> None:
    """Draw one arm and its fist."""
    upper_arm, forearm = np.mean([shoulder, elbow], 0), np.average([elbow, hand], 0, (2, 1))
    pen.draw_outlined(
        [(*shoulder, 3.2), (*upper_arm, 3), (*elbow, 2.1), (*forearm, 2.3), (*hand, 1.3)], skin
    )
    pen.draw_circle(*hand, 2.2, skin)


def draw_head(pen: Pen, pose: Pose, skin: Color = GLOSS, beard: Color | None = None) -> Pen:
    """Draw a head in profile, and return a pen centered on it for a helmet or a wreath."""
    pen = pen.translate_origin(pose.chest[0] + 1.5, pose.chest[1] + 16, 1.15)
    pen.draw_stroke([(-1, -9, 3), (-0.5, -3, 2.7)], skin)
    pen.draw_polygon(HEAD_PROFILE, skin)
    pen.draw_closed_spline(
        [(5.3, 4), (2, 7.6), (-4, 7), (-7.2, 1), (-8, -7), (-4.5, -7), (-2, -1), (0.5, 3)]
    )
    pen.draw_line([(4.5, 3.6), (0.6, 2.8), (-1.6, -1), (-3.4, -5)])
    pen.draw_line([(3, 6), (-2, 4.8), (-6.6, 1.5)], RED, 0.8)
    pen.draw_closed_spline(
        [(1.4, 0.9), (3, 1.7), (4.7, 0.9), (3, 0.2)], GLOSS if skin == WHITE else CLAY
    )
    if beard:
        pen.draw_polygon(
            [(-1, -2), (2.5, -3.6), (6, -4.4), (9.5, -11), (2, -8.5), (-1.5, -5.5)], beard
        )
        pen.draw_line([(-1, -2), (2.5, -3.6), (5.6, -4.3)])
    return pen
