package wire

import "testing"

// relay does to a published message all that a broker's codec must: it reads
// the publish, header, body and ack in input, and appends a delivery to output.
func relay(input, output []byte) ([]byte, error) {
	var (
		frames     [4]Frame
		publish    BasicPublish
		properties Properties
		ack        BasicAck
	)
	for i := range frames {
		n, err := frames[i].Parse(input, FrameMinSize)
		if err != nil {
			return nil, err
		}
		input = input[n:]
	}
	_, args, err := SplitMethod(frames[0].Payload)
	if err != nil {
		return nil, err
	}
	if err := publish.Decode(args); err != nil {
		return nil, err
	}
	_, size, encoded, err := ParseContentHeader(frames[1].Payload)
	if err != nil {
		return nil, err
	}
	if err := properties.Parse(encoded); err != nil {
		return nil, err
	}
	if err := ack.Decode(frames[3].Payload[4:]); err != nil {
		return nil, err
	}
	deliver := BasicDeliver{ConsumerTag: "tag", DeliveryTag: ack.DeliveryTag, Exchange: publish.Exchange, RoutingKey: publish.RoutingKey}
	output = deliver.Append(output, 1)
	output = AppendContentHeader(output, 1, size, properties.Raw())
	return AppendBody(output, 1, frames[2].Payload, FrameMinSize), nil
}

func relayInput(properties []byte) []byte {
	b := (&BasicPublish{Exchange: []byte("orders"), RoutingKey: []byte("eu.created")}).Append(nil, 1)
	b = AppendBody(AppendContentHeader(b, 1, 16, properties), 1, make([]byte, 16), FrameMinSize)
	return (&BasicAck{DeliveryTag: 1}).Append(b, 1)
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	var p Properties
	must(t, p.Parse(onlyFrame(t, unhex(t, pikaContentHeader)).Payload[ContentHeaderOverhead:]))
	input, output, items := relayInput(p.Raw()), usedBuffer(), 0
	allocations := testing.AllocsPerRun(100, func() {
		_, err := relay(input, output)
		must(t, err)
		p.AppendWithHeaders(output, p.Headers())
		wanted, _ := p.Headers().Get("A")
		for _, v := range p.Headers().All() {
			if v.Equal(wanted) {
				for range v.Items() {
					items++
				}
			}
		}
	})
	if allocations != 0 || items == 0 {
		t.Fatalf("%v allocations for each message, %d items seen", allocations, items)
	}
}

func BenchmarkRelay(b *testing.B) {
	input, output := relayInput(new(Properties).AppendWithDeliveryMode(nil, 2)), usedBuffer()
	for b.Loop() {
		if _, err := relay(input, output); err != nil {
			b.Fatal(err)
		}
	}
}
