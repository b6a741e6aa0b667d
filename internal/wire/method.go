package wire

import "fmt"

// MethodID is a method's class number in the high half and its own number in
// the low half, which is also how a method frame starts.
type MethodID uint32

// Class returns the class number.
func (id MethodID) Class() uint16 { return uint16(id >> 16) }

// Method returns the method's number within its class.
func (id MethodID) Method() uint16 { return uint16(id) }

// String returns a name such as "queue.declare", or the numbers if the method is unknown.
func (id MethodID) String() string {
	if name, ok := methodNames[id]; ok {
		return name
	}
	return fmt.Sprintf("method %d.%d", id.Class(), id.Method())
}

// Method is a pointer to one of the method structs.
type Method interface {
	// ID identifies the method.
	ID() MethodID
	// Decode sets every field from the bytes that follow the id, which it must
	// use up exactly. Tables are validated. Tables and byte slices borrow from args.
	Decode(args []byte) error
	// Append appends the method to b as a whole frame.
	Append(b []byte, channel uint16) []byte
}

// SplitMethod splits the payload of a method frame into the id and the
// arguments for [Method.Decode], which are borrowed.
func SplitMethod(payload []byte) (id MethodID, args []byte, err error) {
	if len(payload) < 4 {
		return 0, nil, errShortMethod
	}
	return MethodID(be.Uint32(payload)), payload[4:], nil
}

var errShortMethod error = &Error{FrameError, "method frame is shorter than its 4 bytes of class and method id"}

//go:noinline
func errLength(id MethodID) error {
	return Errorf(FrameError, "cannot decode '%s': its arguments do not fit the length of the frame", id)
}
