import torch

from rise_ray.vlm.packing import Pack


def test_bfloat16_does_not_round_the_scores_of_attention():
    """Real models' scores reach the hundreds, where bfloat16 steps by a half or more."""
    query, key, value = torch.randn(3, 1, 4, 40, 64, generator=torch.Generator().manual_seed(0))
    parts = [part.bfloat16() for part in (query + 4, key / 4 + 4, value)]
    found, exact = (
        Pack(30, [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]).attend(0, *(part.to(dtype) for part in parts), 1 / 8)
        for dtype in (torch.bfloat16, torch.float32)
    )
    assert (found - exact).norm() / exact.norm() < 0.01
