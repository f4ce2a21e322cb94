// The page is written in English. A browser set to Japanese gets these words instead.

const JAPANESE = {
  // The frame
  Assistant: "アシスタント",
  Conversations: "会話",
  "New conversation": "新しい会話",
  "None yet.": "まだありません。",
  "No model is set, so replies only quote memories.": "モデルが未設定のため、記憶の引用だけを返します。",
  "Say something about yourself, then start a new conversation and ask about it.":
    "自分のことを話してから、新しい会話でそれについて聞いてみてください。",
  "My cat is called Mochi.": "うちの猫の名前はモチです。",
  "When are expense reports due?": "有給休暇の申請期限は？",

  // Talking
  Message: "メッセージ",
  Send: "送信",
  Stop: "停止",
  Retry: "再試行",
  Regenerate: "再生成",
  Edit: "編集",
  "Edited message": "編集中のメッセージ",
  "Save and send": "保存して送信",
  Cancel: "キャンセル",
  "This replaces the message and all that follows it, in memory too.":
    "このメッセージ以降のやり取りを、記憶も含めて置き換えます。",

  // Memories
  Memory: "記憶",
  Recalled: "思い出したこと",
  Remembered: "覚えたこと",
  Forgotten: "忘れたこと",
  "Nothing.": "なし",
  "Nothing beyond what this conversation already holds.": "この会話にすでにある内容のほかは、ありません。",
  "{0} more": "ほか {0} 件",
  factual: "事実",
  episodic: "出来事",
  semantic: "知識",
  user: "ユーザー",
  assistant: "アシスタント",
  tool: "ツール",
  team: "チーム",
  outdated: "古い情報",
  forgotten: "忘却済み",
  Forget: "忘れる",
  Restore: "元に戻す",
  "Forget this memory?": "この記憶を忘れますか？",
  "Forget these {0} memories?": "この {0} 件の記憶を忘れますか？",
  "The whole team will lose it.": "チーム全員が使えなくなります。",
  "You can restore it later. The conversation keeps its text, but the model no longer sees it.":
    "あとで元に戻せます。会話の文面は残りますが、モデルには見えなくなります。",
  "Forgot 1 memory.": "1 件の記憶を忘れました。",
  "Forgot {0} memories.": "{0} 件の記憶を忘れました。",
  "Restored 1 memory.": "1 件の記憶を元に戻しました。",
  "Restored {0} memories.": "{0} 件の記憶を元に戻しました。",
  "Nothing came back. A memory stays hidden while it repeats another that is forgotten.":
    "元に戻った記憶はありません。忘れたままの別の記憶と同じ内容のものは、隠れたままになります。",

  // Failures
  "You stopped this reply.": "返信を停止しました。",
  "This reply was not finished.": "この返信は完了していません。",
  "The model did not answer in time.": "モデルが時間内に応答しませんでした。",
  "The model cannot be reached. Check the network.": "モデルに接続できません。ネットワークを確認してください。",
  "The model's rate limit or quota is used up. Try again later.":
    "モデルの利用上限に達しました。しばらくしてから再試行してください。",
  "The model's provider refused the API key.": "API キーが拒否されました。",
  "The provider has no model of this name.": "この名前のモデルはありません。",
  "The provider refused the request. Check the API key and the model's name.":
    "リクエストが拒否されました。API キーとモデル名を確認してください。",
  "The model's service has a problem. Try again later.":
    "モデルのサービスに問題が起きています。しばらくしてから再試行してください。",
  "The provider blocked the prompt ({0}). Reword the message.":
    "メッセージがブロックされました（{0}）。表現を変えてください。",
  "The provider blocked the reply ({0}). Reword the message.":
    "返信がブロックされました（{0}）。メッセージの表現を変えてください。",
  "The model's reply was cut off ({0}). Raise its limit on output tokens.":
    "返信が途中で切れました（{0}）。出力トークンの上限を上げてください。",
  "The model's reply was empty ({0}). Try again.": "返信が空でした（{0}）。再試行してください。",
  "The reply failed. The server's terminal says why.": "返信に失敗しました。サーバーのターミナルを確認してください。",
  "The message is kept, but facts will be drawn from it later. {0}":
    "メッセージは保存しましたが、事実の抽出はあとで行います。（詳細: {0}）",
  "A reply is still being written. Wait for it, or stop it.": "返信を作成中です。終わるのを待つか、停止してください。",
  "This conversation has gone on in another tab. Reload the page.":
    "この会話は別のタブで先に進んでいます。ページを再読み込みしてください。",
  "This message is forgotten. Restore it first, or edit it to say it anew.":
    "このメッセージは忘却済みです。先に元に戻すか、編集して送り直してください。",
  "This conversation's history has been pruned, so this turn cannot be changed.":
    "この会話の履歴は整理済みのため、このやり取りは変更できません。",
  "Open the link that was printed in the terminal.": "ターミナルに表示されたリンクを開いてください。",
  "The server does not answer. Start it again, and open its new link.":
    "サーバーが応答しません。起動し直して、新しいリンクを開いてください。",
  "The server failed. Its terminal says why.": "サーバーでエラーが発生しました。ターミナルを確認してください。",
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

const language = navigator.language.startsWith("ja") ? "ja" : "en";

/** Returns the text in the browser's language, with `value` in the place of {0}. */
export function t(english, value = "{0}") {
  const words = language === "ja" && Object.hasOwn(JAPANESE, english) ? JAPANESE[english] : english;
  return words.replace("{0}", () => value);
}

/**
 * Returns what to tell the reader about an error. Its sentence may have a provider's code in it, such as "(SAFETY)".
 * One that has no translation is explained by its `classes`, of which the most specific comes first.
 */
export function explain({ message, classes = [] }) {
  if (language !== "ja") return message;
  const [code] = message.match(/(?<=\()[A-Z_]+(?=\))/) ?? [];
  const sentence = code ? message.replace(code, "{0}") : message;
  if (Object.hasOwn(JAPANESE, sentence)) return t(sentence, code);
  const known = classes.find((name) => Object.hasOwn(JAPANESE_BY_CLASS, name));
  return `${JAPANESE_BY_CLASS[known] ?? JAPANESE_FOR_ANY_ERROR}（詳細: ${message}）`;
}

/** Translates the words that stand in index.html. */
export function translatePage() {
  document.documentElement.lang = language;
  for (const element of document.querySelectorAll("[data-words]")) element.textContent = t(element.textContent);
  for (const name of ["aria-label", "placeholder"]) {
    for (const each of document.querySelectorAll(`[${name}]`)) each.setAttribute(name, t(each.getAttribute(name)));
  }
}
