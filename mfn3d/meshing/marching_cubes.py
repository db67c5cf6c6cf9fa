"""Marching cubes on the dual grid of an octree.

The eight leaves around each vertex of the octree are the corners of a dual cube. Where leaf sizes differ,
several corners are the same leaf. Dual cubes tile space face to face, so the mesh has no cracks between
levels. Each mesh vertex belongs to a pair of adjacent leaves, so it is welded without a search.

Bit a of a corner index is the corner's coordinate on axis a. A cube edge that crosses the surface has the
index 8 × its inside corner + its outside corner.
"""

import numpy as np

from mfn3d.backend.kernels import kernel
from mfn3d.meshing.octree import MAX_DEPTH, Octree

# The corners of each face of a cube, counterclockwise from outside.
CUBE_FACES = np.array([[0, 4, 6, 2], [1, 3, 7, 5], [0, 1, 5, 4], [2, 6, 7, 3], [0, 2, 3, 1], [4, 5, 7, 6]])
INSIDE, OUTSIDE = 1, 2  # bit flags
MIN_EDGE_FRACTION = 0.02  # from a new vertex to either end of its edge, so that no two vertices coincide
MAX_ELEMENTS_PER_CUBE = 48  # an upper bound on the vertices, and on the faces, that one cube adds
VERTICES, FACES = 0, 1  # indices into `counts`, the lengths of the output so far


def run_marching_cubes(octree: Octree) -> tuple[np.ndarray, np.ndarray]:
    """The zero set as vertices float64 [V, 3] and faces int32 [F, 3]: welded, manifold and facing outward.

    It is open only at the boundary of the octree.
    """
    centers, values, depths, first_children = octree
    capacity = len(values)
    while True:
        vertices = np.empty((capacity + MAX_ELEMENTS_PER_CUBE, 3))
        faces = np.empty((2 * capacity + MAX_ELEMENTS_PER_CUBE, 3), np.int32)
        vertex_table = np.zeros((len(values), 6), np.int32)  # 1 + the vertex on each side of a leaf, or 0
        counts = np.zeros(2, np.int64)
        if _traverse_dual_grid(
            centers, values, depths, first_children, vertex_table, vertices, faces, counts
        ):
            return vertices[: counts[VERTICES]], faces[: counts[FACES]]
        capacity *= 2


@kernel
def _compute_subtree_signs(values: np.ndarray, first_children: np.ndarray) -> np.ndarray:
    """The union [C + 1] of the INSIDE and OUTSIDE flags of the leaves below each cell. Entry −1 is 0."""
    signs = np.zeros(len(values) + 1, np.uint8)
    for cell in range(len(values) - 1, -1, -1):
        if first_children[cell]:
            for octant in range(8):
                signs[cell] |= signs[first_children[cell] + octant]
        else:
            signs[cell] = INSIDE if values[cell] < 0 else OUTSIDE
    return signs


@kernel
def _traverse_dual_grid(
    centers: np.ndarray,
    values: np.ndarray,
    depths: np.ndarray,
    first_children: np.ndarray,
    vertex_table: np.ndarray,
    vertices: np.ndarray,
    faces: np.ndarray,
    counts: np.ndarray,
) -> bool:
    """Triangulate every dual cube that has both signs. Returns False if the output buffers are too small.

    The traversal is depth first. A stack entry holds the eight cells around a lattice point p, with −1 for
    outside the root. They determine the cells around the points 2p + {0, 1}³ of the next finer lattice.
    """
    signs = _compute_subtree_signs(values, first_children)
    cube = np.empty(8, np.int32)
    next_edges = np.empty(64, np.int64)
    polygon = np.empty(12, np.int32)
    stack = np.full((8 * MAX_DEPTH + 8, 8), -1, np.int32)
    stack[0, 7] = 0
    stack_size = 1
    while stack_size:
        stack_size -= 1
        internal_corners = 0  # a bit mask of the corners whose cells have children
        touches_boundary = False
        for corner in range(8):
            cell = stack[stack_size, corner]
            cube[corner] = cell
            touches_boundary |= cell < 0
            internal_corners |= (cell >= 0 and first_children[cell] > 0) << corner

        if internal_corners:
            for offset in range(7, -1, -1):
                cube_signs = 0
                is_octree_vertex = False
                for corner in range(8):
                    parent_corner = corner | offset
                    cell = cube[parent_corner]
                    if internal_corners >> parent_corner & 1:
                        cell = first_children[cell] + (corner ^ offset ^ 7)
                        is_octree_vertex = True
                    stack[stack_size, corner] = cell
                    cube_signs |= signs[cell]
                stack_size += is_octree_vertex and cube_signs == INSIDE | OUTSIDE
        elif not touches_boundary:
            free_count = min(len(vertices) - counts[VERTICES], len(faces) - counts[FACES])
            if free_count < MAX_ELEMENTS_PER_CUBE:
                return False
            _triangulate_cube(
                cube, centers, values, depths, next_edges, polygon, vertex_table, vertices, faces, counts
            )
    return True


@kernel
def _triangulate_cube(
    cube: np.ndarray,
    centers: np.ndarray,
    values: np.ndarray,
    depths: np.ndarray,
    next_edges: np.ndarray,
    polygon: np.ndarray,
    vertex_table: np.ndarray,
    vertices: np.ndarray,
    faces: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Trace the contour on each face of `cube` [8], link the segments into polygons, and triangulate them.

    Both cubes that share a face trace the same segments on it. `next_edges` and `polygon` are scratch space.
    """
    inside_corners = 0  # a bit mask
    for corner in range(8):
        inside_corners |= (values[cube[corner]] < 0) << corner

    pending_edges = 0  # a bit mask
    has_ambiguous_face = False
    for face in range(6):
        for side in range(4):
            # A segment starts on each edge from an outside corner a to an inside corner b.
            a, b = CUBE_FACES[face, side], CUBE_FACES[face, (side + 1) & 3]
            if inside_corners >> a & 1 or not inside_corners >> b & 1:
                continue
            c, d = CUBE_FACES[face, (side + 2) & 3], CUBE_FACES[face, (side + 3) & 3]
            if inside_corners >> c & 1:
                exit_edge = 8 * d + a if inside_corners >> d & 1 else 8 * c + d
            else:
                exit_edge = 8 * b + c
                if inside_corners >> d & 1:
                    has_ambiguous_face = True
                    if _is_diagonal_connected(cube[b], cube[d], cube[a], cube[c], values, depths):
                        exit_edge = 8 * d + a
            entry_edge = 8 * b + a
            next_edges[entry_edge] = exit_edge
            pending_edges |= 1 << entry_edge

    for first_edge in range(63):
        edge = first_edge
        length = 0
        while pending_edges >> edge & 1:
            pending_edges ^= 1 << edge
            inside_corner, outside_corner = edge >> 3, edge & 7
            inside_cell, outside_cell = cube[inside_corner], cube[outside_corner]
            # The smaller leaf has only one neighbor on that side, so it owns the pair's vertex.
            edge_axis = (inside_corner ^ outside_corner) >> 1
            is_ascending = int(outside_corner > inside_corner)
            if depths[inside_cell] >= depths[outside_cell]:
                owner, owner_side = inside_cell, 2 * edge_axis + is_ascending
            else:
                owner, owner_side = outside_cell, 2 * edge_axis + 1 - is_ascending
            if not vertex_table[owner, owner_side]:
                fraction = values[inside_cell] / (values[inside_cell] - values[outside_cell])
                clamped_fraction = min(max(fraction, MIN_EDGE_FRACTION), 1 - MIN_EDGE_FRACTION)
                for axis in range(3):
                    start, end = centers[inside_cell, axis], centers[outside_cell, axis]
                    vertices[counts[VERTICES], axis] = start + clamped_fraction * (end - start)
                counts[VERTICES] += 1
                vertex_table[owner, owner_side] = counts[VERTICES]
            vertex = vertex_table[owner, owner_side] - 1
            if not length or (vertex != polygon[length - 1] and vertex != polygon[0]):
                polygon[length] = vertex
                length += 1
            edge = next_edges[edge]
        # Across an ambiguous face, ear clipping could choose the same diagonal in both cubes.
        if has_ambiguous_face and length > 3:
            _triangulate_around_centroid(polygon, length, vertices, faces, counts)
        elif length >= 3:
            _triangulate_by_ear_clipping(polygon, length, vertices, faces, counts)


@kernel
def _is_diagonal_connected(b: int, d: int, a: int, c: int, values: np.ndarray, depths: np.ndarray) -> bool:
    """Whether an ambiguous face connects the leaves `b` and `d`, and not `a` and `c` on its other diagonal.

    Equal depths use the asymptotic decider. Otherwise the smallest leaf is separated: three large leaves can
    share several faces, each with a different small leaf, and independent decisions on those faces could
    give a mesh edge four triangles.
    """
    bd_depth = max(depths[b], depths[d])
    ac_depth = max(depths[a], depths[c])
    if bd_depth == ac_depth:
        return values[b] * values[d] > values[a] * values[c]
    return bd_depth < ac_depth


@kernel
def _triangulate_around_centroid(
    polygon: np.ndarray, length: int, vertices: np.ndarray, faces: np.ndarray, counts: np.ndarray
) -> None:
    """Append a fan of triangles between `polygon[:length]` and a new vertex at its centroid."""
    centroid = counts[VERTICES]
    for axis in range(3):
        vertices[centroid, axis] = 0
        for index in range(length):
            vertices[centroid, axis] += vertices[polygon[index], axis] / length
    for index in range(length):
        face = counts[FACES] + index
        faces[face, 0] = polygon[index]
        faces[face, 1] = polygon[(index + 1) % length]
        faces[face, 2] = centroid
    counts[VERTICES] += 1
    counts[FACES] += length


@kernel
def _triangulate_by_ear_clipping(
    polygon: np.ndarray, length: int, vertices: np.ndarray, faces: np.ndarray, counts: np.ndarray
) -> None:
    """Append the triangles of `polygon[:length]`, always clipping the ear with the shortest diagonal."""
    for remaining in range(length, 2, -1):
        ear_index = ear_previous = ear_next = 0
        min_squared_length = np.inf
        for index in range(remaining):
            previous_vertex = polygon[index - 1 if index else remaining - 1]
            next_vertex = polygon[index + 1 if index + 1 < remaining else 0]
            squared_length = 0.0
            for axis in range(3):
                squared_length += (vertices[previous_vertex, axis] - vertices[next_vertex, axis]) ** 2
            if squared_length < min_squared_length:
                min_squared_length = squared_length
                ear_index, ear_previous, ear_next = index, previous_vertex, next_vertex
        face = counts[FACES]
        faces[face, 0] = ear_previous
        faces[face, 1] = polygon[ear_index]
        faces[face, 2] = ear_next
        counts[FACES] += 1
        for index in range(ear_index, remaining - 1):
            polygon[index] = polygon[index + 1]
