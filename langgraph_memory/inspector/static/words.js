// The page is written in English. A browser set to Japanese gets these words instead.

const JAPANESE = {
  // The frame
  "Memory inspector": "メモリインスペクター",
  Memories: "記憶",
  Threads: "スレッド",
  Profile: "プロフィール",
  Relations: "関係",
  Activity: "操作履歴",
  Queue: "キュー",
  Cost: "使用量",
  Dismiss: "通知を閉じる",
  "Try again": "もう一度試す",
  "Show them": "内容を表示",
  "Choose a scope": "スコープを選択",
  "Find a user, team or tenant": "ユーザー・チーム・テナントを検索",
  "Showing {0} of {1}.": "{1} 件中 {0} 件を表示しています。",
  "This store holds no memories yet.": "このストアにはまだ記憶がありません。",
  "Open the link that was printed in the terminal.": "ターミナルに表示されたリンクを開いてください。",
  "The server does not answer. Start it again, and open its new link.":
    "サーバーが応答しません。起動し直して、新しいリンクを開いてください。",
  "The server failed. Its terminal says why.": "サーバーでエラーが発生しました。ターミナルを確認してください。",

  // Scopes, kinds, forms and roles
  user: "ユーザー",
  team: "チーム",
  tenant: "テナント",
  agent: "エージェント",
  assistant: "アシスタント",
  tool: "ツール",
  all: "すべて",
  factual: "事実",
  episodic: "エピソード",
  semantic: "知識",
  note: "メモ",
  turn: "発言",
  summary: "要約",
  relation: "関係",
  lesson: "教訓",
  plan: "計画",
  handoff: "引き継ぎ",
  outdated: "古い情報",
  forgotten: "忘却済み",

  // Searching
  "Search memories": "記憶を検索",
  Kind: "種類",
  Form: "形式",
  "As of": "時点",
  Teams: "チーム",
  Agent: "エージェント",
  "Show more": "さらに表示",
  "{0} shown, best match first": "{0} 件を表示（関連度順）",
  "{0} shown, newest first": "{0} 件を表示（新しい順）",
  "{0} shown, last forgotten first": "{0} 件を表示（忘却が新しい順）",
  "Nothing is forgotten.": "忘却済みの記憶はありません。",
  "Only keywords were used, because the embedder failed or is missing. The terminal says why.":
    "埋め込みモデルを使えないため、キーワードのみで検索しました。原因はターミナルに表示されています。",
  "No team called “{0}” has memories here.": "「{0}」というチームの記憶はありません。",
  "Nothing matches.": "一致する記憶はありません。",
  "No memories here.": "記憶はありません。",

  // Why a memory was found
  "Why it was found": "見つかった理由",
  Match: "一致度",
  "Its match is {0} out of 1. Above 0.5 is good.": "一致度は {0} です（最大 1、0.5 以上なら良好）。",
  "No reason was recorded.": "理由は記録されていません。",
  "The ranker's own signals": "ランキングの内部シグナル",
  "They add up to a rank of {0}. The match is that rank on a scale from 0 to 1.":
    "合計は {0} です。これを 0〜1 に換算した値が一致度です。",
  "Has words of the question": "質問と同じ言葉を含む",
  "Lacks the question's words": "質問の言葉を含まない",
  "Is close in meaning": "意味が近い",
  "Is far in meaning": "意味が遠い",
  "Is tied to other matches": "ほかの候補と関連がある",
  "Is unlike the other matches": "ほかの候補と似ていない",
  "Fits what was said just before": "直前の会話に合う",
  "Does not fit what was said just before": "直前の会話に合わない",
  "Has a date that fits": "日付が合う",
  "Has a date that does not fit": "日付が合わない",
  "Is newer than another match on its subject": "同じ話題の候補より新しい",
  "Is not the newest word": "最新の情報ではない",
  "Is the kind of thing asked for": "求められている種類の情報",
  "Is not the kind of thing asked for": "求められている種類の情報ではない",
  "States something directly": "内容を直接述べている",
  "Says little, or only second-hand": "内容が少ない、または間接的",
  "Was moved up by the reranker": "リランカーが順位を上げた",
  "Was moved down by the reranker": "リランカーが順位を下げた",
  "Is in the profile, which opens every thread": "各スレッドの冒頭で渡すプロフィールの一部",
  "Corrects a memory shown earlier in the thread": "このスレッドで先に渡した記憶の訂正",

  // Threads
  "Find a thread by its id": "スレッドを ID で検索",
  "Messages: {0}": "発言 {0} 件",
  "No threads here.": "スレッドはありません。",
  "Choose a thread to see what was recalled in it.": "スレッドを選ぶと、呼び出された記憶を確認できます。",
  "All threads": "スレッド一覧",
  "This thread has no messages left.": "このスレッドに発言は残っていません。",
  "What was recalled": "呼び出された記憶",
  "These were added to the prompt. A memory that it held already is not added again.":
    "次の記憶がプロンプトに追加されました。前のターンで追加済みの記憶は含みません。",
  "Recall added nothing. A memory that the prompt held already is not added again.":
    "このターンで新たに追加された記憶はありません。",
  "The reply was shown these. No reasons were recorded.":
    "返答の際に次の記憶が渡されました。理由は記録されていません。",
  "No recall is recorded. The message may have been imported or added directly.":
    "呼び出しの記録はありません。インポートまたは直接追加された発言の可能性があります。",
  "Erased, out of reach or from Agent Search: {0}": "消去済み・参照範囲外・Agent Search の結果: {0} 件",
  "forgotten since": "その後に忘却",

  // The profile
  "Typed profile": "型付きプロフィール",
  "Core facts, which open every thread": "基本情報（各スレッドの冒頭で渡されます）",
  "As seen by the agent": "エージェントを指定",
  Field: "フィールド",
  Value: "値",
  Since: "有効開始",
  "None yet.": "まだありません。",
  "None. An app gets one with profile_schema.": "ありません。アプリで profile_schema を指定すると作られます。",
  "No field of {0} is known yet.": "{0} のフィールドはまだ分かっていません。",
  "These are the stored values. To check them against your class, set {0}.":
    "保存されている値です。クラスで検証するには {0} を設定してください。",
  "typed_profile() is None: {0} needs a field that is missing or invalid.":
    "typed_profile() は None です。{0} の必須フィールドがないか、値が不正です。",
  "As an instance of {0}": "{0} のインスタンス",

  // One memory
  Memory: "記憶",
  Close: "閉じる",
  "This is an earlier version.": "これは過去の版です。",
  "Open the current version": "現在の版を開く",
  "Speaks of": "言及している日付",
  "Speaks of {0}": "言及している日付: {0}",
  Recorded: "記録日時",
  Timeline: "タイムライン",
  Added: "追加",
  Updated: "更新",
  Ended: "失効",
  Forgotten: "忘却済み",
  "{0} earlier steps": "これより前に {0} 件",
  Source: "出典",
  "Sources that can no longer be read: {0}": "参照できなくなった出典: {0} 件",
  extraction: "抽出",
  said: "発言",
  store: "ストア操作",
  done: "完了",
  "branch left": "会話の分岐",
  "asked in chat": "会話での依頼",
  "tool call": "ツール呼び出し",
  Details: "詳細",
  "Valid from": "有効開始",
  "Valid until": "有効終了",
  Expires: "保存期限",
  Thread: "スレッド",
  "Shared by": "共有者",
  Metadata: "メタデータ",

  // Changing it
  "Shared with this scope, and read-only here.": "共有された記憶のため、ここでは変更できません。",
  Edit: "編集",
  Share: "共有",
  Forget: "忘れる",
  Restore: "復元",
  Cancel: "キャンセル",
  Save: "保存",
  "Edit memory": "記憶を編集",
  Text: "本文",
  subject: "主語",
  object: "対象",
  "The old text stays in the timeline.": "変更前の本文はタイムラインに残ります。",
  "Facts that were drawn from this message stay as they are.": "この発言から抽出された事実は変更されません。",
  "It speaks of {0}. To keep that, have the date in the new text.":
    "この記憶は {0} に言及しています。日付を残すには、新しい本文にも書いてください。",
  "Messages and summaries that will be marked as outdated: {0}": "次の {0} 件の発言・要約に「古い情報」の印が付きます。",
  "Marked as outdated: {0}.": "{0} 件に「古い情報」の印を付けました。",
  "It no longer has a date.": "言及している日付はなくなりました。",
  "Change the arrow too, or this is saved as a note with no arrow.":
    "矢印も変更してください。変更しない場合は、矢印のないメモとして保存されます。",
  "The arrow still fits the text": "矢印は今の本文にも合っている",
  "It is now a note with no arrow.": "矢印のないメモになりました。",
  "It was changed elsewhere, and now says:": "ほかの場所で変更されています。現在の本文:",
  "Replace that": "上書きする",
  "Nothing was saved.": "保存していません。",
  "Nothing changed, so nothing was saved.": "変更がないため、保存しませんでした。",
  "Saved.": "保存しました。",
  "This memory has ended or been forgotten meanwhile.": "この記憶はすでに失効したか、忘却されています。",

  // Forgetting
  "Forget this memory?": "この記憶を忘れますか？",
  "Memories that will be hidden: {0}": "次の {0} 件の記憶が呼び出されなくなります。",
  "Replies that repeated a shared memory are hidden too, whoever they went to.":
    "共有された内容を伝えた返答も、ほかのユーザーへのものを含めて呼び出されなくなります。",
  "You can undo this, now or later under “forgotten”.":
    "すぐに元に戻せます。あとで「忘却済み」から復元することもできます。",
  "It is forgotten already.": "すでに忘却されています。",
  "Memories forgotten: {0}": "{0} 件の記憶を忘れました。",
  Undo: "元に戻す",
  "Restore this memory?": "この記憶を復元しますか？",
  "Memories that will come back: {0}": "次の {0} 件の記憶が戻ります。",
  "Nothing comes back: it is restored already, or repeats another forgotten memory.":
    "戻る記憶はありません。復元済みか、忘却中のほかの記憶と同じ内容です。",
  "Memories restored: {0}": "{0} 件の記憶を復元しました。",

  // Sharing
  "Share memory": "記憶を共有",
  "They get a copy of this:": "次の記憶のコピーを共有します。",
  "Share with": "共有先",
  "Shared with": "共有先",
  Team: "チーム",
  "team {0}": "チーム {0}",
  "tenant {0}": "テナント {0}",
  "another team…": "ほかのチーム…",
  "No team called “{0}” has memories here. Check the name.":
    "「{0}」というチームの記憶はありません。名前を確認してください。",
  "Start this team and share": "このチームを作成して共有",
  "It replaces the copy that they have.": "共有済みのコピーを置き換えます。",
  "To share, start the inspector with --team or --tenant.":
    "共有するには、--team か --tenant を付けて起動してください。",
  "Shared with {0}.": "{0} に共有しました。",
  differs: "内容が異なる",
  "Update the copy": "コピーを更新",
  "Update the copy?": "コピーを更新しますか？",
  "The copy of {0} says:": "{0} のコピーの現在の内容:",
  "It will say:": "更新後の内容:",
  "Also update the copy of {0}": "{0} のコピーも更新する",
  "Updated the copy of {0}.": "{0} のコピーを更新しました。",
  "The copy of {0} was not updated. {1}": "{0} のコピーは更新できませんでした。{1}",
  Withdraw: "取り消す",
  "Withdraw the copy?": "共有を取り消しますか？",
  "This copy will be hidden:": "次のコピーが呼び出されなくなります。",
  "Withdrawn from {0}.": "{0} への共有を取り消しました。",
  "There was no copy left to withdraw.": "取り消すコピーは残っていませんでした。",
  "To change this copy, start the inspector with its --team.":
    "このコピーを変更するには、その --team を付けて起動してください。",

  // Relations
  "Find a name or a relation": "名前や関係で絞り込む",
  "Choose a name to see its relations, or an arrow to open it.": "名前を選ぶと絞り込み、矢印を選ぶと詳細を表示します。",
  "Older relations are found under Memories.": "これより古い関係は「記憶」タブで検索できます。",
  "No relations yet. A model draws them from conversations.": "関係はまだありません。モデルが会話から抽出します。",
  "All relations": "すべての関係",

  // Activity
  "Latest changes": "最近の変更",
  "Nothing has happened here yet.": "操作履歴はまだありません。",
  When: "日時",
  Who: "実行者",
  Action: "操作",
  Records: "件数",
  "Several at once": "複数の記憶",
  "Erased or expired": "消去済みまたは期限切れ",
  write: "書き込み",
  share: "共有",
  unshare: "共有の取り消し",
  forget: "忘却",
  restore: "復元",
  erase: "消去",
  delete: "削除",
  expire: "期限切れ",
  import: "インポート",
  replace: "置き換え",
  export: "エクスポート",

  // The queue
  "Whole store": "ストア全体",
  Embedder: "埋め込みモデル",
  Format: "保存形式",
  "Background work, for the whole store": "バックグラウンド処理（ストア全体）",
  "jobs in the queue": "キュー内のジョブ",
  "failed jobs": "失敗したジョブ",
  "passages not embedded yet": "埋め込み待ちの文章",
  "turns stored with no model": "モデルなしで保存した発言",
  "Failed jobs": "失敗したジョブ",
  Job: "ジョブ",
  Scope: "スコープ",
  Error: "エラー",
  Attempts: "試行回数",
  State: "状態",
  extract: "抽出",
  embed: "埋め込み",
  index: "索引",
  purge: "完全消去",
  derive: "索引の再作成",
  "The job failed.": "ジョブが失敗しました。",
  "The model's rate limit or quota is used up.": "モデルの利用上限に達しました。",
  "waits for Retry": "手動の再試行待ち",
  "waits for a worker": "ワーカーの再試行待ち",
  "Retry failed jobs": "失敗したジョブを再試行",
  Retry: "再試行",
  "No job has failed any more.": "失敗したジョブはもうありません。",
  "Jobs that will run now: {0}": "次の {0} 件のジョブを今すぐ実行します。",
  "Messages will be sent to {0}, with the settings that the inspector was started with.":
    "インスペクター起動時の設定で、発言を {0} に送信します。",
  "Jobs that cannot run here: {0}": "次の {0} 件のジョブはここでは実行できません。",
  "They will be left for your app or a worker. To run them here, start the inspector with their model's key.":
    "アプリかワーカーが実行できる状態にします。ここで実行するには、モデルのキーを設定して起動してください。",
  "Jobs run: {0}. Failed again: {1}. Left for another process: {2}.":
    "実行 {0} 件、再度失敗 {1} 件、ほかのプロセス待ち {2} 件。",
  "This page is not up to date, and keeps trying. {0}": "最新の状態を取得できません。再試行を続けています。{0}",

  // Cost
  "The extractor's cost": "抽出モデルの使用量",
  "The extractor's cost, for the whole store": "抽出モデルの使用量（ストア全体）",
  Calls: "呼び出し回数",
  "Tokens in": "入力トークン",
  "Of those, cached": "うちキャッシュ",
  "Tokens out": "出力トークン",
  "The extractor is the model that draws facts from messages. Failed calls count, and replies do not.":
    "抽出モデルは発言から事実を取り出します。失敗した呼び出しを含み、会話の返答は含みません。",
  "Calls whose tokens are estimated, as the provider gave none: {0}":
    "プロバイダーの報告がなく、トークン数を推定した呼び出し: {0} 回",
  "By user": "ユーザー別",
  User: "ユーザー",
};

/** What each class of the library's errors means. The error's own sentence, in English, follows as the detail. */
const JAPANESE_BY_CLASS = {
  MissingUserError: "ユーザーが指定されていません。",
  AccessError: "この記憶またはスレッドにはアクセスできません。",
  NotFoundError: "記憶が見つかりません。",
  ConflictError: "この記憶は別の場所で変更されています。最新の内容を確認してください。",
  LimitError: "入力が上限を超えています。",
  EmbedderMismatchError: "このストアは別の埋め込みモデルで作られています。",
  MissingExtraError: "必要な追加パッケージがインストールされていません。",
  UsageError: "この内容では実行できません。入力を確認してください。",
  FormatVersionError: "このストアは新しいバージョンで保存されています。ライブラリを更新してください。",
  StorageError: "ストアの読み書きに失敗しました。",
  ModelError: "モデルの呼び出しに失敗したか、応答を利用できませんでした。",
  OperationError: "処理に失敗しました。",
};
const JAPANESE_FOR_ANY_ERROR = "エラーが発生しました。";

export const language = navigator.language.startsWith("ja") ? "ja" : "en";

/** Returns the text in the browser's language, with {0}, {1}… filled in. */
export function t(english, ...values) {
  const words = language === "ja" && Object.hasOwn(JAPANESE, english) ? JAPANESE[english] : english;
  return words.replace(/\{(\d)\}/g, (slot, at) => values[at] ?? slot);
}

/** Returns an English detail from the server. In Japanese, `summary` goes before it. */
export function withSummary(summary, detail) {
  return language === "ja" ? `${t(summary)}（詳細: ${detail}）` : detail;
}

/** Returns what to tell the reader about an error. One from the server has its `classes`, the most specific first. */
export function explain({ message, classes = [] }) {
  if (Object.hasOwn(JAPANESE, message)) return t(message);
  const known = classes.find((name) => Object.hasOwn(JAPANESE_BY_CLASS, name));
  return withSummary(JAPANESE_BY_CLASS[known] ?? JAPANESE_FOR_ANY_ERROR, message);
}
