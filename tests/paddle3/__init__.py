"""Scripts that run in the venvs of Paddle 3 and OpenVINO."""
