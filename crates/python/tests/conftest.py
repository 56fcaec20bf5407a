import os
import signal

os.environ["MPLBACKEND"] = "agg"

# A job started in the background inherits SIGINT as ignored, and Python then leaves it so.
signal.signal(signal.SIGINT, signal.default_int_handler)
