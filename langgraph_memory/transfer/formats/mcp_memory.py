"""The file of the MCP reference memory server: an entity or a relation on each line, or the whole graph."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from langgraph_memory.errors import UsageError
from langgraph_memory.transfer.entries import Entry
from langgraph_memory.transfer.history import HistoryFormat, Shape


class _Entity(Shape):
    name: str = Field(min_length=1)
    type: str = Field("", alias="entityType")
    observations: tuple[str, ...] = ()


class _Relation(Shape):
    subject: str = Field(alias="from")
    relation: str = Field(alias="relationType")
    object: str = Field(alias="to")


class _Graph(Shape):
    entities: list[_Entity]
    relations: tuple[_Relation, ...] = ()


class MCPMemory(HistoryFormat):
    name = "mcp-memory"

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        entities = record.get("entities")
        if isinstance(entities, list):
            return any(isinstance(entity, dict) and _is_entity(entity) for entity in entities)
        return _is_entity(record) or record.keys() >= {"from", "to", "relationType"}

    def entries(self, record: dict[str, Any]) -> Iterator[Entry]:
        if "entities" in record:
            graph = _Graph.of(record)
            for entity in graph.entities:
                yield from self._facts(entity)
            for relation in graph.relations:
                yield from self._relation(relation)
        elif record.get("type") == "relation" or "relationType" in record:
            yield from self._relation(_Relation.of(record))
        elif record.get("type") == "entity" or "entityType" in record:
            yield from self._facts(_Entity.of(record))
        else:
            raise UsageError("It is neither an entity nor a relation.")

    def _facts(self, entity: _Entity) -> Iterator[Entry]:
        """An observation does not say whom it is about, so each is stored after its entity's name."""
        name = _spaced(entity.name)
        # Without `core`, an observation about someone else could be pinned to every thread as one about the user.
        metadata = {"topic": entity.type, "subject": name, "core": False}
        for observation in filter(str.strip, entity.observations or [entity.type]):
            yield from self.note([entity.name, observation], f"{name}: {observation}", metadata)

    def _relation(self, relation: _Relation) -> Iterator[Entry]:
        triple = {field: _spaced(value) for field, value in relation.model_dump().items()}
        identity = [relation.subject, relation.relation, relation.object]
        yield from self.note(identity, " ".join(triple.values()), triple, kind="semantic", form="relation")


def _is_entity(record: dict[str, Any]) -> bool:
    return record.keys() >= {"name", "entityType", "observations"}


def _spaced(name: str) -> str:
    """The server's examples write names such as John_Smith and works_at, which a question would spell with spaces."""
    return name.replace("_", " ")
