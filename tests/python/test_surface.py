"""The names that a release made public are still there."""

from release import surface


def test_the_surface_only_grows_and_on_purpose():
    current, recorded = surface.current(), surface.recorded()
    assert recorded - current == set(), "a release has promised these"
    assert current - recorded == set(), "run ./dev docs, or make them internal"
