"""The word lists behind keyword search: mostly words that carry grammar and say nothing about a topic."""

import re

_STOP_WORDS = {
    "english": """a about after again all also am an and any anything are aren as at be because been before being both
        but by can could couldn d did didn do does doesn doing don each ever for from had hadn has hasn have haven
        having he hello her here hers herself hey hi him himself his how i if in into is isn it its itself just ll m me
        might mine more most much must my myself no nor not of off oh ok okay on once only or other our ours out over
        own please re really s shall she should shouldn so some something such t than thank thanks that the their
        theirs them themselves then there these they this those through to too under until up us ve very was wasn we
        were weren what when where which while who whom whose why will with would wouldn wow yeah yes you your yours
        yourself ah aw aww btw cant didnt doesnt dont gonna haha hahaha hehe hmm idk im ive kinda lmao lol nah omg
        tbh thats tho u ur wanna whats yea yep youre yup""",
    "german": """aber als am an auch auf aus bei bin bist bitte da das dass dein deine dem den der des dich die dir du
        ein eine einem einen einer eines er es für habe haben hast hat hatte ich ihr ihre im in ist ja kann kein keine
        man mein meine meinem meinen meiner mich mir mit nach nein nicht noch nur oder sehr sein seine sich sie sind so
        um und uns unser vom von vor wann war warum was welche welcher welches wenn wer werden wie wir wird wo zu zum
        zur über""",
    "french": """a ai as au aux avec avez avons c ce ces cette comment d dans de des du elle elles en es est et il ils j
        je l la le les leur lui m ma mais me mes moi mon n ne nos notre nous on ont ou où par pas pour pourquoi qu
        quand que quel quelle quelles quels qui quoi s sa se ses son sont suis sur t ta te tes toi ton très tu un une
        vos votre vous y à été être""",
    "spanish": """a al como con cuando cuál cuáles cuándo cómo de del donde dónde el ella ellos en era eres es esa ese
        eso esta este esto estoy está están fue ha han hay he la las le les lo los me mi mis muy más no nos nosotros o
        para pero por porque que quién qué se si sin somos son soy su sus sí te tengo tiene tu tus tú un una unos y ya
        yo él""",
    "italian": """a abbiamo ad ai al alla anche che chi ci come con cosa da dal dei del della delle di dove e ed gli ha
        hai hanno ho i il in io l la le lei lo loro lui ma mi mia mie miei mio molto nel nella noi non o per perché più
        qual quale quando quello questa questo se sei si siamo sono su sua sul suo ti tu tua tuo un una uno voi è""",
    "portuguese": """a ao aos as com como da das de do dos e ela ele eles em era essa esse esta este estou está eu foi
        isso mais mas me meu meus minha minhas muito na nas no nos não nós o onde os ou para pela pelo por qual quando
        que quem se sem seu sou sua são tem tenho um uma você à é""",
    "dutch": """aan al als ben bij dat de deze die dit door een en er had heb hebben heeft het hij hoe ik in is je jij
        jouw kan maar me met mij mijn naar niet nog of om onze ook op te tot uit van voor waar waarom wanneer was wat
        we welke wie wij wordt ze zij zijn zo""",
    "swedish": """att av de dem den det din du där efter eller en ett från för han har hon hur här i inte jag kan med
        men mig min mina mitt när och om på sig sin som till vad var varför vem vi vilken är""",
    "russian": """а без бы был была были было в вам вас во вот вы где да для до его ее если есть же за и из или их к как
        какая какие какой когда кто ли меня мне мое моей мои мой моя мы на нас не нет но о об он она они от очень по
        почему при с со так то ты у уже что это я""",
}

STOP_WORDS = {language: frozenset(words.split()) for language, words in _STOP_WORDS.items()}
"""The stop words of each language. The keys are Snowball's names for its stemmers."""

_IRREGULAR = """
    ate:eat became:become began:begin begun:begin bought:buy broke:break broken:break brought:bring built:build
    came:come caught:catch children:child chose:choose chosen:choose drank:drink drawn:draw drew:draw driven:drive
    drove:drive eaten:eat fed:feed feet:foot fell:fall felt:feel flew:fly flown:fly forgot:forget fought:fight
    found:find gave:give given:give gone:go got:get gotten:get grew:grow grown:grow heard:hear held:hold kept:keep
    knew:know known:know led:lead left:leave lent:lend lost:lose made:make meant:mean men:man met:meet paid:pay ran:run
    ridden:ride rode:ride said:say sang:sing sat:sit saw:see seen:see sent:send shot:shoot slept:sleep sold:sell
    spent:spend spoke:speak spoken:speak stole:steal stolen:steal stood:stand swam:swim taken:take taught:teach
    teeth:tooth thought:think threw:throw told:tell took:take went:go woke:wake women:woman won:win wore:wear worn:wear
    written:write wrote:write
"""

IRREGULAR = dict(pair.split(":") for pair in _IRREGULAR.split())
"""The base of each English form that a stemmer cannot reduce, so that "did I buy" finds "I bought"."""

_FRAMING = """
    across aspect aspects chat chats conversation conversations describe described different discuss discussed earlier
    everything kind kinds know likely many mention mentioned previously recall recap remember remind said say sort
    summarise summarize talk talked tell thing things throughout told total type types
"""

FRAMING = frozenset(_FRAMING.split())
"""Words that frame a question about the past, as in "did I mention". The answer is unlikely to contain them."""

_ALSO_ENGLISH = """
    ai al als au ben bin c chi come con da dat de del den des di die din dir dos du e ed el ella em en er era es eu ha
    han hat hay het ho hoe hon il im io j ja l la las le lei les lo los ma man mas med men met mi mia mig min mina mit
    mitt mon n na nas ne non nos o om op os par per pour sa se si sin so son soy su sua sur ta te ti till ton tot um un
    uno van var vi war y ya yo
"""

_NEVER_ENGLISH = frozenset().union(*STOP_WORDS.values()) - STOP_WORDS["english"] - set(_ALSO_ENGLISH.split())


def _languages_with(word: str) -> list[str]:
    return [language for language, words in STOP_WORDS.items() if word in words]


LANGUAGE_MARKERS = {word: _languages_with(word) for word in _NEVER_ENGLISH}
"""The stop words that show that a text is not English, each with the languages that have it."""

HIRAGANA_GRAMMAR = re.compile(
    "ありがとう|ございま[すし]|お?ねがい|よろしく|こんにちは|こんばんは|ください|について|という|でしょう|ましょう"
    "|[あなお]りま[すしせ]|[しっ]?[てで]い?(?:ま[すしせ]|る|た|ない)|し?ま(?:した|せん|す)|ん?で(?:した|す)[かねよが]?"
    "|だった|[なた]かった|[こそあど](?:れ|の|んな)|[こそど]こ|[そど]う|いつ|なに|なん|だれ|わたし|あなた|ところ"
    "|こと|もの|ため|よう|から|まで|より|けど|ので|のに|たら|たい|ない|する|した|して|され|ある|いる|なる|いい|って|っけ"
    "|[にでとの][はもの]|^[はがをにでとのもへ]|[はがをにでとのもへ]$|を"
)
"""Japanese endings, particles and pronouns. What they leave of a run of hiragana is likely a word, such as うどん."""

JAPANESE_FRAMING = re.compile(
    "教えて|覚えて|思い出[しせ]|話し[たて]|言っ[たて]|挙げて|まとめて|以前|現在|最近|今(?![日月年週朝夜晩])|自分|内容"
    "|何(?:[人個回歳円年月日時色]|曜日)|一番|いちばん|[どく]れ[くぐ]らい|いく[らつ]|なぜ"
)
"""The Japanese counterpart of `FRAMING`. It includes the question words."""

HAN_GRAMMAR = frozenset("私僕俺何誰的了是在我你您他她它们們吗嗎呢吧啊么麼什这這那哪个個和也都就很有不谁请")
"""Chinese and Japanese characters that are pronouns or particles."""

_MONTHS = "january february march april may june july august september october november december"

MONTHS = _MONTHS.split()
