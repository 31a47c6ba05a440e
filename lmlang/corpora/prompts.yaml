# Model-written task prompts: an instruction and a cue, in the prompt's language.
# A prompt is:  instruction "source".  and then, on a new line, the cue.
afr_Latn: {translate: ["Vertaal hierdie sin:", "Vertaling:"], summarize: ["Som hierdie artikel op:", "Opsomming:"]}
arb_Arab: {translate: ["ترجم هذه الجملة:", "الترجمة:"], summarize: ["لخص هذا المقال:", "الملخص:"]}
bod_Tibt: {translate: ["ཚིག་གྲུབ་འདི་སྐད་སྒྱུར་བྱེད་རོགས།", "སྐད་སྒྱུར།"], summarize: ["རྩོམ་ཡིག་འདིའི་གནད་བསྡུས་འབྲི་རོགས།", "གནད་བསྡུས།"]}
dan_Latn: {translate: ["Oversæt denne sætning:", "Oversættelse:"], summarize: ["Opsummer denne artikel:", "Resumé:"]}
deu_Latn: {translate: ["Übersetze diesen Satz:", "Übersetzung:"], summarize: ["Fasse diesen Artikel zusammen:", "Zusammenfassung:"]}
eng_Latn: {translate: ["Translate this sentence:", "Translation:"], summarize: ["Summarize this article:", "Summary:"]}
fra_Latn: {translate: ["Traduis cette phrase :", "Traduction :"], summarize: ["Résume cet article :", "Résumé :"]}
hin_Deva: {translate: ["इस वाक्य का अनुवाद करें:", "अनुवाद:"], summarize: ["इस लेख का सारांश दें:", "सारांश:"]}
ita_Latn: {translate: ["Traduci questa frase:", "Traduzione:"], summarize: ["Riassumi questo articolo:", "Riassunto:"]}
jpn_Jpan: {translate: ["この文を翻訳してください:", "翻訳:"], summarize: ["この記事を要約してください:", "要約:"]}
kor_Hang: {translate: ["이 문장을 번역하세요:", "번역:"], summarize: ["이 기사를 요약하세요:", "요약:"]}
mlt_Latn: {translate: ["Ittraduċi din is-sentenza:", "Traduzzjoni:"], summarize: ["Agħmel sommarju ta' dan l-artiklu:", "Sommarju:"]}
nld_Latn: {translate: ["Vertaal deze zin:", "Vertaling:"], summarize: ["Vat dit artikel samen:", "Samenvatting:"]}
nob_Latn: {translate: ["Oversett denne setningen:", "Oversettelse:"], summarize: ["Oppsummer denne artikkelen:", "Sammendrag:"]}
pol_Latn: {translate: ["Przetłumacz to zdanie:", "Tłumaczenie:"], summarize: ["Streść ten artykuł:", "Streszczenie:"]}
por_Latn: {translate: ["Traduza esta frase:", "Tradução:"], summarize: ["Resuma este artigo:", "Resumo:"]}
rus_Cyrl: {translate: ["Переведите это предложение:", "Перевод:"], summarize: ["Кратко перескажите эту статью:", "Краткое содержание:"]}
spa_Latn: {translate: ["Traduce esta oración:", "Traducción:"], summarize: ["Resume este artículo:", "Resumen:"]}
swe_Latn: {translate: ["Översätt den här meningen:", "Översättning:"], summarize: ["Sammanfatta den här artikeln:", "Sammanfattning:"]}
tur_Latn: {translate: ["Bu cümleyi çevir:", "Çeviri:"], summarize: ["Bu makaleyi özetle:", "Özet:"]}
zho_Hans: {translate: ["请翻译这句话:", "翻译:"], summarize: ["请总结这篇文章:", "摘要:"]}
