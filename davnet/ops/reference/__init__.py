"""What each native kernel computes, in plain torch. Tests hold the kernels to these, which run on any device."""
