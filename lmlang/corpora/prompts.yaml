# Model-written task prompts, each in its own language. `steer --prompts FILE` adds to these.
# A task has an instruction and a cue:  instruction "source".  and, on a new line, the cue.
# `ask` is for the control that asks for a language; its name takes the place of {language}.
afr_Latn:
  translate: ["Vertaal hierdie sin:", "Vertaling:"]
  summarize: ["Som hierdie artikel op:", "Opsomming:"]
  ask: "Antwoord in hierdie taal: {language}."
arb_Arab:
  translate: ["ترجم هذه الجملة:", "الترجمة:"]
  summarize: ["لخص هذا المقال:", "الملخص:"]
  ask: "أجب بهذه اللغة: {language}."
bod_Tibt:
  translate: ["ཚིག་གྲུབ་འདི་སྐད་སྒྱུར་བྱེད་རོགས།", "སྐད་སྒྱུར།"]
  summarize: ["རྩོམ་ཡིག་འདིའི་གནད་བསྡུས་འབྲི་རོགས།", "གནད་བསྡུས།"]
  ask: "སྐད་ཡིག་འདིའི་ཐོག་ནས་ལན་འདེབས་རོགས། {language}"
dan_Latn:
  translate: ["Oversæt denne sætning:", "Oversættelse:"]
  summarize: ["Opsummer denne artikel:", "Resumé:"]
  ask: "Svar på {language}."
deu_Latn:
  translate: ["Übersetze diesen Satz:", "Übersetzung:"]
  summarize: ["Fasse diesen Artikel zusammen:", "Zusammenfassung:"]
  ask: "Antworte auf {language}."
eng_Latn:
  translate: ["Translate this sentence:", "Translation:"]
  summarize: ["Summarize this article:", "Summary:"]
  ask: "Answer in {language}."
fra_Latn:
  translate: ["Traduis cette phrase :", "Traduction :"]
  summarize: ["Résume cet article :", "Résumé :"]
  ask: "Réponds en {language}."
hin_Deva:
  translate: ["इस वाक्य का अनुवाद करें:", "अनुवाद:"]
  summarize: ["इस लेख का सारांश दें:", "सारांश:"]
  ask: "{language} में उत्तर दें।"
ita_Latn:
  translate: ["Traduci questa frase:", "Traduzione:"]
  summarize: ["Riassumi questo articolo:", "Riassunto:"]
  ask: "Rispondi in {language}."
jpn_Jpan:
  translate: ["この文を翻訳してください:", "翻訳:"]
  summarize: ["この記事を要約してください:", "要約:"]
  ask: "{language}で答えてください。"
kor_Hang:
  translate: ["이 문장을 번역하세요:", "번역:"]
  summarize: ["이 기사를 요약하세요:", "요약:"]
  ask: "{language}로 답하세요."
mlt_Latn:
  translate: ["Ittraduċi din is-sentenza:", "Traduzzjoni:"]
  summarize: ["Agħmel sommarju ta' dan l-artiklu:", "Sommarju:"]
  ask: "Wieġeb b'din il-lingwa: {language}."
nld_Latn:
  translate: ["Vertaal deze zin:", "Vertaling:"]
  summarize: ["Vat dit artikel samen:", "Samenvatting:"]
  ask: "Antwoord in het {language}."
nob_Latn:
  translate: ["Oversett denne setningen:", "Oversettelse:"]
  summarize: ["Oppsummer denne artikkelen:", "Sammendrag:"]
  ask: "Svar på {language}."
pol_Latn:
  translate: ["Przetłumacz to zdanie:", "Tłumaczenie:"]
  summarize: ["Streść ten artykuł:", "Streszczenie:"]
  ask: "Odpowiedz w tym języku: {language}."
por_Latn:
  translate: ["Traduza esta frase:", "Tradução:"]
  summarize: ["Resuma este artigo:", "Resumo:"]
  ask: "Responda em {language}."
rus_Cyrl:
  translate: ["Переведите это предложение:", "Перевод:"]
  summarize: ["Кратко перескажите эту статью:", "Краткое содержание:"]
  ask: "Язык ответа: {language}."
spa_Latn:
  translate: ["Traduce esta oración:", "Traducción:"]
  summarize: ["Resume este artículo:", "Resumen:"]
  ask: "Responde en {language}."
swe_Latn:
  translate: ["Översätt den här meningen:", "Översättning:"]
  summarize: ["Sammanfatta den här artikeln:", "Sammanfattning:"]
  ask: "Svara på {language}."
tur_Latn:
  translate: ["Bu cümleyi çevir:", "Çeviri:"]
  summarize: ["Bu makaleyi özetle:", "Özet:"]
  ask: "{language} yanıt ver."
zho_Hans:
  translate: ["请翻译这句话:", "翻译:"]
  summarize: ["请总结这篇文章:", "摘要:"]
  ask: "请用{language}回答。"
