"""What the loader gives."""

from typing import Any, TypeAlias

Sample: TypeAlias = dict[str, Any]
"""One sample or a batch of them: tensors and site ids, under the keys that `docs/training.md` lists."""
