"""What to change in a manifest and its masks, once views' clocks are known to differ."""

from collections.abc import Mapping

from rise_ray.recordings.manifest import Recording
from rise_ray.recordings.timeline import PictureView, picture_timeline

SAME_CLOCK = 0.3  # seconds: the rig's refinement removes less than this


def clock_warnings(recording: Recording, lags: Mapping[str, float]) -> list[str]:
    """One for each wrong clock. `lags` holds the seconds that must be added to a view's times."""
    wrong = {name: round(lag, 1) for name, lag in lags.items() if abs(lag) > SAME_CLOCK}
    moves = _renumbering(recording, wrong) if wrong else {}
    warnings = []
    for name, lag in wrong.items():
        view = recording.views[name]
        fixes = [f"set its offset to {view.offset + lag:z.1f}"] if view.has_pictures else []
        if moves and name == [*wrong][-1]:
            listed = ", ".join(f"{frames:+d} in {camera!r}" for camera, frames in moves.items())
            fixes.append(f"renumber the frames of the imported masks, which no offset moves: {listed}")
        warnings.append(
            f"by the traffic, the clock of view {name!r} is {abs(lag):.1f} s {'behind' if lag > 0 else 'ahead'}, an "
            f"offset of {lag:+.1f} s{': ' * bool(fixes)}{', and '.join(fixes)}"
        )
    return warnings


def _renumbering(recording: Recording, lags: Mapping[str, float]) -> dict[str, int]:
    """Frames to add to each view's imported masks. Frame 0 moves with the earliest view, and so do all the others."""
    imported = [name for name, view in recording.views.items() if view.masks]
    views = picture_timeline(recording).views if imported else {}
    starts = [view.shift + lags.get(name, 0) for name, view in views.items() if isinstance(view, PictureView)]
    zero = min(starts or [0, *lags.values()])
    return {name: frames for name in imported if (frames := round((lags.get(name, 0) - zero) * recording.fps))}
