import nerfacc
import torch
from radiance.ball_captures import TEST_CAMERA

from mfn3d.ops.marching import march_rays_reference
from mfn3d.radiance.rays import iterate_camera_rays


@torch.no_grad()
def test_shading_once_for_each_ray_equals_shading_every_sample_up_to_the_sigmoid(ball_field):
    model, nodes = ball_field.model, ball_field.model.nodes
    (rays,) = iterate_camera_rays(TEST_CAMERA, ball_field.space, 10_000, ball_field.device)
    resolution = nodes.grid.resolution
    jitter = torch.full((len(rays),), 0.5)
    samples = march_rays_reference(nodes.grid, nodes.log_densities, rays.vertices * resolution, jitter)
    trace = model.trace(samples, rays.directions, depth_priors=torch.empty(len(rays), 0))

    sample_rays = torch.repeat_interleave(trace.samples.counts.long())
    filtered = trace.features * model.position(samples.positions * (2 / resolution) - 1)
    logits = model.output(
        model.linear(filtered) * model.view(rays.directions[trace.ray_indices][sample_rays])
    )
    alpha = trace.colors[:, 3:]
    mean_logits = (
        nerfacc.accumulate_along_rays(trace.integrals.weights, logits, sample_rays, len(alpha)) / alpha
    )
    assert len(alpha) > 500
    torch.testing.assert_close(trace.colors[:, :3], alpha * mean_logits.sigmoid(), atol=1e-4, rtol=0)
