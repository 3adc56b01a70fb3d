"""A value that goes through JSON comes back as it was, or is refused."""

from collections.abc import Iterable
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, computed_field
from typing_extensions import TypedDict

from turnkeeper_workers import Continue, run_child, sleep, step, workflow

pytestmark = pytest.mark.parametrize("settings", ["embedded"], indirect=True)


class Aliased(BaseModel):
    model_config = ConfigDict(extra="forbid")
    written: int = Field(0, serialization_alias="Written")
    read: int = Field(0, validation_alias="Read")

    @computed_field
    def total(self) -> int:
        return self.written + self.read


class Cat(BaseModel):
    name: str


class Dog(BaseModel):
    name: str


class Kitten(Cat):
    weeks: int


class Price(BaseModel):
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


class Login(BaseModel):
    role: str = Field("guest", exclude=True)


def test_a_model_with_aliases_and_computed_fields_comes_back_whole(play):
    @workflow
    async def child(given: Aliased) -> Aliased:
        return await step("same", lambda: given, output_type=Aliased)

    @workflow
    async def parent(given: Aliased):
        return (await run_child(child, input=given)).output.total

    assert play(parent, child, input=Aliased(written=1, Read=2)).output == 3


@pytest.mark.parametrize(
    ("value", "shape", "cause"),
    [
        (Dog(name="Rex"), Cat | Dog, "a Dog would become a Cat"),
        ([Kitten(name="Tom", weeks=3)], list[Cat], "a Kitten would become a Cat"),
        (Price(cents=2), Price, "Price.cents would change"),
        (Login(role="admin"), Login, "Login.role would change"),
    ],
)
def test_a_value_that_json_would_change_is_refused(play, value, shape, cause):
    @workflow
    async def as_result():
        await step("make", lambda: value, output_type=shape)

    @workflow
    async def as_input(given: shape = None):
        return Continue(value)

    assert cause in play(as_result).error.message
    assert cause in play(as_input).error.message


def test_a_default_of_the_input_is_made_once(play):
    class Order(BaseModel):
        id: UUID = Field(default_factory=uuid4)
        note: str = ""

    seen = []

    @workflow
    async def place(order: Order):
        seen.append(order.id)
        await sleep("1h")

    assert play(place, input={"note": "Soon"}).status == "completed"
    assert len(seen) == 2 and len(set(seen)) == 1


def test_a_validator_sees_the_input_once_on_each_start(play):
    @workflow
    async def pay(price: Price):
        await sleep("1h")
        return price.cents

    assert play(pay, input={"cents": 2}).output == 200


class Message(TypedDict):
    calls: Iterable[int]


def test_an_iterable_as_the_sdks_declare_one_can_be_read_twice(play):
    @workflow
    async def loop(messages: list[Message]):
        read = [[*message["calls"]] for message in messages * 2]
        return read if len(messages) == 2 else Continue([*messages, {"calls": [2]}])

    assert play(loop, input=[{"calls": [1]}]).output == [[1], [2], [1], [2]]
