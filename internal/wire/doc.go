// Package wire encodes and decodes AMQP 0-9-1 as RabbitMQ speaks it. It does
// no I/O and knows nothing of brokers.
//
// Invariant: decoders borrow and encoders append. A slice, [Table], [Value] or
// [Properties] that comes out of a decoder points into the input and is valid
// as long as that is; only strings are copies. No input makes a decoder panic,
// and every error is an [*Error] that carries the reply code for the peer.
package wire

//go:generate go run ./gen
