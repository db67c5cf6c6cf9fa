"""The baseline, file to file: Open3D's screened Poisson reconstruction. Usage: poisson.py CLOUD MESH DEPTH"""

import sys

import open3d

scan_path, mesh_path, depth = sys.argv[1:]
cloud = open3d.io.read_point_cloud(scan_path)
if not cloud.has_normals():
    cloud.estimate_normals()
    cloud.orient_normals_consistent_tangent_plane(15)
mesh = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(cloud, depth=int(depth))[0]
open3d.io.write_triangle_mesh(mesh_path, mesh, write_vertex_normals=False, write_vertex_colors=False)
