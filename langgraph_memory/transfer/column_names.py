"""The names under which sources give each field, and how two spellings of a name are compared."""

import re
import unicodedata
from functools import lru_cache

QUESTIONS = ("question", "質問", "質問内容")
NAMES = ("name", "名前", "名称", "이름")
NUMBERS = ("no", "no.", "#", "番号", "項番", "連番")
VECTORS = ("embedding", "embeddings")
SPEAKERS = ("role", "sender", "speaker", "from", "author", "type", "話者", "発言者")
"""One of these holds the `role` of a chat log's rows, if its values are all roles."""
VAGUE_OWNER = "user"
"""In a note app, a property of this name is more often a login or a customer than the note's owner."""
ALSO_METADATA = (*NAMES, "createdby")
"""These keep their place in the metadata when they are taken for a field, since filters may name them."""

USUAL = {
    "text": "text answer 回答 答え content body memory note fact markdown 本文 内容 テキスト メモ ノート notes "
    "description message pagecontent",
    "id": "id uuid noteid memoryid docid",
    "title": f"title タイトル {' '.join(QUESTIONS)} subject 件名 題名 {' '.join(NAMES)}",
    "aliases": f"aliases alias {' '.join(NAMES)}",
    "topic": "topic トピック category カテゴリ カテゴリー 分類",
    "tags": "tags tag labels keywords タグ",
    "project": "project プロジェクト",
    "author": "author 作成者 著者 createdby",
    "kind": "kind",
    "created_at": "createdat created createtime createdtime createddate createdon creationdate creationtime "
    "datecreated date timestamp datetime sentat 作成日時 作成日 登録日時 日時 日付 생성일시 创建时间",
    "updated_at": "updatedat updated updatetime updatedon lastupdated modified modifiedat datemodified lastmodified "
    "lasteditedtime lastedited 更新日時 更新日 最終更新日時 最終更新日",
    "expires_at": "expiresat",
    "user_id": "userid user langgraphuserid ユーザーid ユーザid",
    "team_id": "",  # A table's team is often just a label, and nothing may be shared unless the caller asks.
    "tenant_id": "tenantid",
    "role": "",  # A role may be a job. Its values decide, not its name.
    "conversation": "conversation conversationid threadid sessionid chatid",
    "metadata": "metadata",
}
"""Each field with the normalised column names that are taken for it, the likeliest first."""

POSSIBLE = {
    "user_id": re.compile(r"(owner|user|customer|member|account|person)(id|name|email)?|uid|ユーザー名?|所有者"),
    "created_at": re.compile(r"ts|day|when|date.*|.*(date|time|日|日時)"),
    "author": re.compile(r"sender|speaker|from|話者|発言者"),
}
"""Names that only might mean a field. An `owner` can be who does a task, so the report asks instead of guessing."""


@lru_cache(maxsize=4096)
def normalise_name(name: str) -> str:
    """A column's name without its case, character width, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_usual(name: str, *fields: str) -> bool:
    """Whether a column of this name is taken for one of the fields."""
    return any(normalise_name(name) in USUAL[field].split() for field in fields)
