"""Renderer for one side of a krater: silhouette, ornament, figures and shading."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw

from dipinto.core.arrays import Floats
from dipinto.drawn.pen import CLAY, GLOSS, RED, Color, Pen, Transform, sample_spline
from dipinto.drawn.scenes import Scene

IMAGE_WIDTH, IMAGE_HEIGHT = 640, 512
SUPERSAMPLING_FACTOR = 2  # Pillow does not antialias polygons
# (half-width, y) in vase coordinates: figure units, with y = 0 on the figures' ground line.
VASE_PROFILE = (
    *((62, -66), (60, -59), (42, -53), (62, -42), (108, -20), (131, 10), (139, 55)),
    *((136, 100), (126, 122), (119, 134), (124, 146), (138, 154)),
)
FRIEZE_TOP_Y = 114
FIGURE_X_POSITIONS = (-82, 0, 82)
OPAQUE = (255, 255, 255)


@dataclass(frozen=True)
class Camera:
    """An orthographic camera centered on (x, y) in vase coordinates."""

    x: float
    y: float
    scale: float  # output pixels per vase unit

    def project_points(self, points: Floats) -> Floats:
        """Map (n, 2) vase coordinates to pixels of the supersampled canvas."""
        offsets = (points - (self.x, self.y)) * (self.scale, -self.scale)
        return np.asarray(
            np.add(offsets, (IMAGE_WIDTH / 2, IMAGE_HEIGHT / 2)) * SUPERSAMPLING_FACTOR
        )


def render_vase(scene: Scene, seed: int, camera: Camera) -> tuple[Image.Image, Floats]:
    """Render `scene`. The same `seed` gives the same painting for every `camera`.

    Returns:
        The RGB image, and the figures' (3, 4) xyxy boxes in its pixels, not clipped.
    """
    rng = np.random.default_rng(seed)
    size = (IMAGE_WIDTH * SUPERSAMPLING_FACTOR, IMAGE_HEIGHT * SUPERSAMPLING_FACTOR)
    albedo, mask = Image.new("RGB", size, GLOSS), Image.new("RGB", size)
    canvas = ImageDraw.Draw(albedo)

    def project_surface(points: Floats) -> Floats:
        # The viewpoint is slightly elevated, so horizontal bands project to parabolas.
        return camera.project_points(points + np.outer((points[:, 0] / 140) ** 2, (0, 5)))

    _draw_ornament(Pen(canvas, project_surface), rng)
    boxes = []
    for role, center_x in zip(scene, FIGURE_X_POSITIONS, strict=True):
        pen = Pen(canvas, _sample_figure_transform(project_surface, center_x, rng))
        role.draw_figure(pen)
        boxes.append(pen.compute_bounding_box() / SUPERSAMPLING_FACTOR)
    for side in (-1, 1):
        handle = [(side * x, y, 5) for x, y in ((130, 82), (151, 98), (152, 132), (134, 151))]
        Pen(canvas, camera.project_points).draw_stroke(handle)
        Pen(ImageDraw.Draw(mask), camera.project_points).draw_stroke(handle, OPAQUE)
    profile = sample_spline(VASE_PROFILE)
    outline = camera.project_points(np.concatenate([profile, profile[::-1] * (-1, 1)]))
    ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), OPAQUE)
    image = _apply_shading(
        albedo.reduce(SUPERSAMPLING_FACTOR), mask.reduce(SUPERSAMPLING_FACTOR), camera, rng
    )
    return image, np.array(boxes)


def _sample_figure_transform(
    surface_transform: Transform, center_x: float, rng: np.random.Generator
) -> Transform:
    """Sample a random scale, shear, sinusoidal warp and mirroring for one figure."""
    mirror_sign = rng.choice((-1, 1)) if not center_x or rng.random() < 0.25 else -np.sign(center_x)
    scale = rng.uniform(0.86, 1.05) * np.array([mirror_sign * rng.uniform(0.93, 1.07), 1])
    x, shear = center_x + rng.uniform(-5, 5), rng.uniform(-0.04, 0.04)
    phase = rng.uniform(0, 2 * np.pi, 2)

    def transform_points(points: Floats) -> Floats:
        strength = np.minimum(points[:, 1:] / 20, 1)  # zero at the ground line
        warped = points + 1.3 * np.sin(points[:, ::-1] / 16 + phase) * strength
        return surface_transform(warped * scale + (x, 0) + np.outer(points[:, 1], (shear, 0)))

    return transform_points


def _draw_ornament(pen: Pen, rng: np.random.Generator) -> None:
    def draw_band(bottom: float, top: float, color: Color) -> None:
        xs = range(-180, 181, 10)
        pen.draw_polygon([(x, bottom) for x in xs] + [(-x, top) for x in xs], color)

    draw_band(-46, -24, CLAY)
    draw_band(-20, 138, CLAY)
    for y in (-1, -17, FRIEZE_TOP_Y, FRIEZE_TOP_Y + 2.5):
        draw_band(y - 0.7, y + 0.7, GLOSS)
    draw_band(144, 147, RED)
    draw_band(-60, -57, RED)
    shift = rng.uniform(0, 14)
    has_tongues, has_meander = rng.integers(2, size=2)
    for index, x in enumerate(np.arange(-154, 150, 14) + shift):
        pen.draw_polygon([(x * 0.4 - 3, -47), (x * 0.4 + 3, -47), (x * 0.8, -25)])
        if has_meander:
            meander = [(0, -15), (0, -4), (10, -4), (10, -11), (5, -11), (5, -8)]
            for start, end in pairwise(meander):
                pen.translate_origin(x, 0).draw_line([start, end], GLOSS, 0.9)
        else:
            pen.draw_closed_spline([(x, -3.5), (x + 3.5, -10), (x, -15), (x - 3.5, -10)])
            pen.draw_circle(x + 7, -6, 1.3)
        if has_tongues:
            for offset in (0, 7):
                tongue = [(x + offset, 139, 2.6), (x + offset, 123, 2.6)]
                pen.draw_stroke(tongue, RED if offset else GLOSS)
        elif index % 2:
            for angle in np.linspace(0.15, np.pi - 0.15, 7):
                ray = np.array([np.cos(angle) * 0.8, np.sin(angle)])
                pen.draw_stroke([(*(x, 120) + 3 * ray, 0.4), (*(x, 120) + 14 * ray, 1.7)])
            pen.draw_circle(x, 120, 2.4, RED)
    # Random pseudo-inscriptions fill the background and make each side distinguishable.
    for x in rng.uniform(-120, 120, 5):
        for y in np.arange(rng.uniform(30, 80), 108, 6)[:5]:
            pen.translate_origin(x, y).draw_line(rng.uniform(-2, 2, (3, 2)), GLOSS, 0.4)


def _apply_shading(
    albedo: Image.Image, mask: Image.Image, camera: Camera, rng: np.random.Generator
) -> Image.Image:
    """Light `albedo` and composite it over a backdrop where `mask` is opaque."""
    columns, rows = (np.arange(size, dtype=np.float32) for size in (IMAGE_WIDTH, IMAGE_HEIGHT))
    x = ((columns - IMAGE_WIDTH / 2) / camera.scale + camera.x)[None]
    y = ((IMAGE_HEIGHT / 2 - rows) / camera.scale + camera.y)[:, None]
    profile = sample_spline(VASE_PROFILE)
    normalized_x = np.clip(x / np.interp(y, profile[:, 1], profile[:, 0]).astype(np.float32), -1, 1)
    diffuse = 1.04 - 0.3 * normalized_x**4 - 0.08 * normalized_x**2
    specular = 26 * np.exp(-(((normalized_x - float(rng.uniform(-0.6, 0.6))) / 0.22) ** 2))
    # The clay texture is in vase coordinates, so a detail view has the same texture.
    noise = Image.fromarray(rng.normal(1, 0.035, (120, 120)).astype(np.float32))
    left, top = (x[0, 0] + 300) / 5, (300 - y[0, 0]) / 5
    right, bottom = left + IMAGE_WIDTH / camera.scale / 5, top + IMAGE_HEIGHT / camera.scale / 5
    window = (left, top, right, bottom)
    texture = np.asarray(noise.resize(albedo.size, Image.Resampling.BICUBIC, window))
    tint = rng.uniform(0.94, 1.06, 3).astype(np.float32) ** 0.7
    vase = np.asarray(albedo) * (diffuse * texture)[..., None] * tint + specular[..., None]
    shadow = 60 * np.exp(-((x / 95) ** 2) - ((y + 66) / 7) ** 2)
    backdrop_gray = float(rng.uniform(205, 232)) + y / 12 - shadow
    backdrop = backdrop_gray[..., None] * np.array([1, 0.985, 0.95], np.float32)
    layers = (Image.fromarray(layer.clip(0, 255).astype(np.uint8)) for layer in (vase, backdrop))
    return Image.composite(next(layers), next(layers), mask.getchannel(0))
