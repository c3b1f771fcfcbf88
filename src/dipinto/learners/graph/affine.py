"""Not in the paper: the affine transform from model coordinates to an instance's image.

A position is a complex number x + iy. A transform is three complex numbers (a, b, shift), and maps
z to a z + b conj(z) + shift: `a` is rotation and scale, and `b` is skew.
"""

import cmath

import numpy as np
from numba import njit

from dipinto.core.arrays import Array, Floats, Ints

# A point's scale and orientation have the weight of a second point this many sigmas away, so that
# a single match determines a transform.
FRAME_PRIOR_SIGMAS = 3.0
REWEIGHTING_ITERATIONS = 4
MAX_SKEW = 0.6  # |b| / |a|, which at 1 is singular and above 1 a reflection


def transform_points(transforms: Array, positions: Array) -> Array:
    """Apply `transforms` (t, 3) to complex `positions` (t, n) or (n,), giving (t, n)."""
    a, b, shift = transforms.T[:, :, None]
    return np.asarray(a * positions + b * positions.conj() + shift)


def transform_frames(transforms: Array, frames: Floats) -> Floats:
    """Apply `transforms` (t, 3) to `frames` (t, n, 4): x, y, sigma and orientation."""
    a, b, _ = transforms.T[:, :, None]
    positions = transform_points(transforms, frames[..., 0] + 1j * frames[..., 1])
    sigma = frames[..., 2] * np.sqrt(np.abs(a) ** 2 - np.abs(b) ** 2)
    gradient = np.cos(frames[..., 3]) + 1j * np.sin(frames[..., 3])
    angle = np.angle(a * gradient - b * gradient.conj())  # gradients use the inverse transpose
    return np.stack([positions.real, positions.imag, sigma, angle], axis=-1).astype(np.float32)


def invert_transforms(transforms: Array) -> Array:
    """Return the inverses (t, 3) of `transforms` (t, 3)."""
    a, b, shift = transforms.T
    determinant = np.abs(a) ** 2 - np.abs(b) ** 2
    a, b = a.conj() / determinant, -b / determinant
    return np.column_stack([a, b, -a * shift - b * shift.conj()])


def to_matrix(transform: Array) -> Floats:
    """Convert one transform (3,) to OpenCV's (2, 3) matrix."""
    a, b, shift = transform
    columns = np.array([a + b, 1j * (a - b), shift])
    return np.array([columns.real, columns.imag])


def compute_bounding_boxes(polygons: Array) -> Floats:
    """Return the xyxy boxes (n, 4) of complex `polygons` (n, corners)."""
    x, y = polygons.real, polygons.imag
    return np.column_stack([x.min(1), y.min(1), x.max(1), y.max(1)])


@njit(cache=True, nogil=True, error_model="numpy")
def fit_transforms(vertex_frames: Floats, point_frames: Floats, matches: Ints) -> Array:
    """Fit each instance's transform by reweighted least squares, which tolerates outliers.

    Args:
        vertex_frames: (vertices, 4), in model coordinates.
        point_frames: (points, 4), in pixels.
        matches: (instances, vertices): each vertex's point index, or -1.

    Returns:
        The transforms (instances, 3) from model coordinates to pixels.
    """
    transforms = np.empty((len(matches), 3), np.complex128)
    vertex_count = len(vertex_frames)
    # Per match: z in the model, w in the image, and the similarity that their frames imply.
    z, w, similarity = np.empty((3, vertex_count), np.complex128)
    sigma, weight = np.empty((2, vertex_count))
    for row in range(len(matches)):
        match_count = 0
        for i in range(vertex_count):
            m = matches[row, i]
            if m >= 0:
                z[match_count] = complex(vertex_frames[i, 0], vertex_frames[i, 1])
                w[match_count] = complex(point_frames[m, 0], point_frames[m, 1])
                similarity[match_count] = cmath.rect(
                    point_frames[m, 2] / vertex_frames[i, 2],
                    point_frames[m, 3] - vertex_frames[i, 3],
                )
                sigma[match_count] = vertex_frames[i, 2]
                weight[match_count] = 1 / vertex_frames[i, 2]
                match_count += 1
        for _ in range(REWEIGHTING_ITERATIONS):
            weight_sum, z_mean, w_mean = 0.0, 0j, 0j
            for k in range(match_count):
                weight_sum += weight[k]
                z_mean, w_mean = z_mean + weight[k] * z[k], w_mean + weight[k] * w[k]
            z_mean, w_mean = z_mean / weight_sum, w_mean / weight_sum
            variance, pseudo_variance, covariance, pseudo_covariance = 0.0, 0j, 0j, 0j
            for k in range(match_count):
                dz, dw, prior = z[k] - z_mean, w[k] - w_mean, (FRAME_PRIOR_SIGMAS * sigma[k]) ** 2
                variance += weight[k] * (dz.real**2 + dz.imag**2 + prior)
                pseudo_variance += weight[k] * dz * dz
                covariance += weight[k] * (dw * dz.conjugate() + prior * similarity[k])
                pseudo_covariance += weight[k] * dw * dz
            scale = 1 / (variance**2 - abs(pseudo_variance) ** 2)
            a = (covariance * variance - pseudo_covariance * pseudo_variance.conjugate()) * scale
            b = (pseudo_covariance * variance - covariance * pseudo_variance) * scale
            b *= min(1.0, MAX_SKEW * abs(a) / (abs(b) + 1e-12))
            shift = w_mean - a * z_mean - b * z_mean.conjugate()
            transforms[row, 0], transforms[row, 1], transforms[row, 2] = a, b, shift
            for k in range(match_count):
                residual = a * z[k] + b * z[k].conjugate() + shift - w[k]
                tolerance = (2 * sigma[k]) ** 2 * (a.real**2 + a.imag**2) + 1e-12
                weight[k] = 1 / sigma[k] / (1 + (residual.real**2 + residual.imag**2) / tolerance)
    return transforms
