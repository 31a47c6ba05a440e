"""The workings of `steer` and `calibrate`."""
