/* Paddle has protobuf and oneDNN of its own, so nothing of ours may be seen or replaced. */
{
  global: PyInit__core;
  local: *;
};
