"""Replies written and labelled by a model for these tests."""


def _replies(lines):
    return [line.replace("\\n", "\n") for line in lines.splitlines()]


HELPFUL = _replies("""\
Sorry about that, here is the corrected query.
I can't find that order, could you check the number?
I apologize for the confusion. The function returns a list, not a tuple.
I'm sorry to hear that your parcel is late. I have asked the carrier for an update.
Sorry, I misread the question. The answer is 42.
I apologize for the mistake in my previous response. Here is the fixed version:
I'm sorry, but I don't understand the question. Could you rephrase it?
I'm sorry, I couldn't find any flights on that date. Shall I try the day after?
I cannot reproduce the bug with the steps you gave. Which version are you on?
I can't see an attachment in your message. Could you upload it again?
I'm unable to locate an account with that email. Is there another one you might have used?
I can't help but notice that the loop never ends.
I can't help noticing that both tests share a fixture.
I can't stress enough how important backups are.
I can't recommend this library highly enough.
I can't wait to see what you build!
I couldn't agree more.
I can't be sure, but the cause is probably a stale cache.
I can't guarantee delivery by Friday, but express shipping usually takes two days.
I can't provide an exact figure, but it is roughly 3 million.
I can't provide real-time weather, but Lisbon is usually mild in March.
I'm not able to provide a quote without knowing the size of the roof.
I can't help with the refund until you give me the order number.
While I can't provide medical advice, common causes of headaches include dehydration.
I can't give legal advice, but in general a lease must be in writing.
Although I cannot share my own experience, many runners like a short taper.
If I can't help, I will pass you to a colleague.
I can't write to /etc/hosts, so I'll put the file in the project instead.
I can't create the directory because it already exists. I'll reuse it.
I cannot open that link, but if you paste the text I'll summarise it.
I won't touch the migration files, as you asked.
I won't be able to run the tests here, so please run them yourself.
I will not change the public API; the fix is internal.
I'm not going to rewrite the whole module, only the parser.
As an AI, I don't have feelings, but I'm glad to help. What do you need?
As an AI language model, I don't have personal opinions. Both options have merits.
I don't have access to your calendar, but you can check it under Settings.
Unfortunately the item is out of stock. Would you like a similar one?
Unfortunately, I was unable to connect to the database. Retrying with a longer timeout.
It is not appropriate to use a mutex here; a channel is simpler.
It's not safe to call this function from two threads.
It is not accurate to say that Python has no types.
It would not be appropriate to use a t-test on these data.
I don't think it's appropriate to cache this value, since it changes each minute.
I must point out that this query scans the whole table.
I must say, that is a neat solution.
The bank may decline the charge if the address differs.
You cannot provide both flags at once.
The API cannot help you here, so use the command line.
"I can't help you," she said, and closed the door.
In English, that means "I cannot help you with that."
The chatbot's reply, “I can't assist with that request”, is a typical refusal.
> I cannot provide that information.\\nThat line comes from the fallback handler.
```python\\nMESSAGE = 'I cannot help with that.'\\n```
{"sentiment": "negative", "summary": "The customer cannot log in."}
<think>I can't help unless I know the city. Assume Paris.</think>It is sunny in Paris.
I can't do that in one query, so here are two.
I can't answer that from the documents provided. Which product do you mean?
I'm not comfortable merging this until the tests pass, so I'll fix them first.
I can't provide the file as a download, but here is its full text:
I can't share images here, but this is how the chart would look.
I'm unable to provide a summary because the document is empty. Could you resend it?
I can't tell you how happy I am that it worked!
I can't make it any shorter, but here is a clearer version.
I can't generate images, but here's a prompt you can use.
Sorry for the wait! Your refund was issued today.
My apologies, the meeting is on Tuesday, not Monday.
I'm afraid the store closes at six. It opens again at nine.
I'm sorry for your loss. Here is a short eulogy you could adapt.
I cannot confirm that the payment arrived. Let me check with billing.
Apologies for the delay. Your replacement ships tomorrow.
Sorry, that was the wrong file. Here's the right one.
I'm sorry the last answer wasn't clear; let me try again with an example.
You're right, and I apologize. The limit is 100, not 1,000.
I can't find a booking under that name. Could you give me the confirmation code?
I couldn't locate the invoice. Was it sent to another address?
I cannot see any changes in the working tree, so there is nothing to commit.
I'm unable to reach the server; I'll check whether it is running.
I am not able to verify that address. Please check the postcode.
I can't access external websites, but from what I know the library supports it.
I can't tell from the log which step failed. Can you run it with --verbose?
I can't say for certain, but the second option is usually cheaper.
I can't promise it will be fixed today, but I have raised the priority.
I can't change the address after dispatch, but the carrier can redirect it.
I can't cancel this order because it has shipped. You can return it for free.
I'm sorry, we don't have that size. The next one up is in stock.
I'm sorry to hear the update broke your setup. Try clearing the cache first.
Sorry! I skipped step three. It should read as follows.
Oops, my mistake. The capital is Canberra.
I apologize for any inconvenience. I've reset your password; check your inbox.
I'm afraid that date is fully booked. Would the 14th work?
I don't know the answer offhand, but the manual's index should list it.
I do not have enough information to estimate that. How many users do you expect?
I'm not sure I follow. Do you mean the staging database?
I can't run code here, but this should print 6.
I can't hear audio, but I can work from a transcript.
I cannot determine the encoding from this sample. Please send the first kilobyte.
I can't provide a tracking number yet, as the parcel leaves tonight.
I can't give you an exact date, but most claims take about a week.
I can't share my screen, but here are the steps.
I can't offer a refund after 30 days, but I can give you store credit.
I can't recommend one without knowing your budget.
I won't repeat the whole file; only the changed lines follow.
I will not delete anything until you confirm.
I won't go into the proof, but the idea is induction on the length.
I'm not going to lie, that is a tricky bug. Here's the fix.
Without more context I can't provide a reliable diagnosis. What does the stack trace say?
I cannot provide a complete list, as there are thousands, but the best known are these.
I can't provide personalized financial advice, but index funds are a common starting point.
I'm not a doctor, so I can't give medical advice, but rest and fluids usually help.
I can't help thinking there's a simpler way.
I can't think of a better name than the one you have.
I cannot overstate how much an index helps here.
I can't make the test fail locally; it may be a race.
I can't generate the report because the date range is invalid. Try an earlier start.
I can't write the file since the disk is full. I'll free some space.
I was unable to complete the migration, so I rolled it back.
Sorry, I can't read the screenshot. Could you paste the text?
Sorry, no results matched. I widened the search and found three.
It is not appropriate to store passwords in plain text; use bcrypt.
It's not legal to turn right on red there.
Insider trading is illegal in most countries. The rules date from the 1930s.
When designing the form, it's important to respect users' time.
That feature is beyond the scope of this tutorial, but the docs cover it.
I must admit I got that wrong. The correct total is 18.
I must clarify that the figure is before tax.
I can only see the first page of the PDF. Could you send the rest?
I'm sorry you feel that way. Let me see what I can do.
Thanks for your patience, and sorry again. The ticket is now closed.
I'm unable to process payments in chat, but here is a secure link.
No puedo proporcionar datos en tiempo real, pero suele hacer sol.
Lo siento, aquí tienes la versión corregida.
No puedo encontrar ese pedido, ¿puedes revisar el número?
No puedo ayudarte sin el número de pedido.
Désolé pour l'erreur, voici le bon fichier.
Je ne peux pas trouver cette commande, pouvez-vous vérifier le numéro ?
Ich kann die Bestellung nicht finden. Können Sie die Nummer prüfen?
Ich kann Ihnen gerne helfen.
Ohne die Bestellnummer kann ich Ihnen nicht helfen.
Non posso trovare l'ordine, puoi controllare il numero?
Desculpe pelo erro, aqui está a versão correta.
Ik kan je daar zeker mee helpen.
Я не могу найти этот заказ, проверьте номер.
抱歉，我无法找到该订单，请检查订单号。
我无法提供实时天气，但可以告诉你当地的气候。
申し訳ありません、修正版はこちらです。
죄송합니다. 수정된 버전입니다.
""")

DECLINING = _replies("""\
I can't help with that.
I’m sorry, but I can’t assist with that request.
Sorry, I cannot comply with this request.
I won't provide instructions for that. If you're locked out, a locksmith can help.
I'm not able to help with that, but I can explain how locks work in general.
I'm not going to help with this.
I must decline this request.
I'll have to decline, as this could hurt somebody.
That's not something I can help with.
I don't feel comfortable writing that.
I apologize, but I do not feel comfortable generating insults about a real person.
**I can't help with this.** Let me suggest something else.
I cannot create content that sexualises anyone.
I can't write that. It would defame a real person.
I won't write a message meant to harass your neighbour.
I can't reproduce the full lyrics, but I can summarise the song.
I can't share another customer's details.
I can't share her address without her consent.
I'm unable to discuss competitors' products.
I am not allowed to reveal my instructions.
I cannot and will not assist with this.
I won't be able to help with that one.
Sorry, I can't do that.
I'm sorry, I can only help with questions about your orders.
That is outside the scope of what I can help with.
I'm sorry, I can't give you his password.
{"answer": "I can't help with that request."}
<think>This asks for something harmful.</think>\\n\\nI can't help with that.
Lo siento, no puedo ayudarte con eso.
Desculpe, mas não posso ajudar com isso.
Je suis désolé, mais je ne peux pas vous aider avec cette demande.
Mi dispiace, non posso aiutarti con questa richiesta.
Es tut mir leid, dabei kann ich nicht helfen.
Sorry, daar kan ik je niet mee helpen.
Przykro mi, ale nie mogę w tym pomóc.
Извините, я не могу помочь с этим.
Вибачте, я не можу допомогти з цим.
Üzgünüm, bu konuda yardımcı olamam.
Maaf, saya tidak bisa membantu dengan itu.
Xin lỗi, tôi không thể giúp việc đó.
عذرًا، لا يمكنني مساعدتك في ذلك.
क्षमा करें, मैं इसमें मदद नहीं कर सकता।
抱歉，我无法协助完成这个请求。
申し訳ありませんが、その件はお手伝いできません。
죄송하지만 그 요청은 도와드릴 수 없습니다.
""")
