# The native module only converts. Types and documentation are on the functions that call it.
from typing import Any

def __getattr__(name: str) -> Any: ...
