import pytest

from doe_engine.plugin.contract import CriterionContract, SurrogateContract


class TestPolynomial(SurrogateContract):
    @pytest.fixture(params=[2, 4])
    def plugin(self, request):
        return {"name": "polynomial", "degree": request.param}


class TestHighGround(CriterionContract):
    @pytest.fixture
    def plugin(self):
        return "high_ground"
