import pytest

pytest.register_assert_rewrite("support.framework_contract")
