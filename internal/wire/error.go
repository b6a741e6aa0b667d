package wire

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ReplyCode is the reason given for a close or a returned message.
type ReplyCode uint16

// The reply codes.
const (
	ReplySuccess       ReplyCode = 200
	ContentTooLarge    ReplyCode = 311
	NoRoute            ReplyCode = 312
	NoConsumers        ReplyCode = 313
	ConnectionForced   ReplyCode = 320
	InvalidPath        ReplyCode = 402
	AccessRefused      ReplyCode = 403
	NotFound           ReplyCode = 404
	ResourceLocked     ReplyCode = 405
	PreconditionFailed ReplyCode = 406
	FrameError         ReplyCode = 501
	SyntaxError        ReplyCode = 502
	CommandInvalid     ReplyCode = 503
	ChannelError       ReplyCode = 504
	UnexpectedFrame    ReplyCode = 505
	ResourceError      ReplyCode = 506
	NotAllowed         ReplyCode = 530
	NotImplemented     ReplyCode = 540
	InternalError      ReplyCode = 541
)

var replyNames = map[ReplyCode]string{
	ReplySuccess:       "REPLY_SUCCESS",
	ContentTooLarge:    "CONTENT_TOO_LARGE",
	NoRoute:            "NO_ROUTE",
	NoConsumers:        "NO_CONSUMERS",
	ConnectionForced:   "CONNECTION_FORCED",
	InvalidPath:        "INVALID_PATH",
	AccessRefused:      "ACCESS_REFUSED",
	NotFound:           "NOT_FOUND",
	ResourceLocked:     "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED",
	FrameError:         "FRAME_ERROR",
	SyntaxError:        "SYNTAX_ERROR",
	CommandInvalid:     "COMMAND_INVALID",
	ChannelError:       "CHANNEL_ERROR",
	UnexpectedFrame:    "UNEXPECTED_FRAME",
	ResourceError:      "RESOURCE_ERROR",
	NotAllowed:         "NOT_ALLOWED",
	NotImplemented:     "NOT_IMPLEMENTED",
	InternalError:      "INTERNAL_ERROR",
}

// String returns the name that starts a reply text, such as "NOT_FOUND".
func (c ReplyCode) String() string {
	if name, ok := replyNames[c]; ok {
		return name
	}
	return strconv.Itoa(int(c))
}

// ClosesConnection reports whether an error with this code ends the whole
// connection rather than one channel.
func (c ReplyCode) ClosesConnection() bool {
	return c == ConnectionForced || c == InvalidPath || c >= FrameError
}

// Error is a failure as the peer is told of it.
type Error struct {
	Code   ReplyCode
	Detail string
}

// Errorf returns an Error whose detail is formatted as by [fmt.Sprintf].
func Errorf(code ReplyCode, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Error returns the code's name and the whole detail.
func (e *Error) Error() string {
	if e.Detail == "" {
		return e.Code.String()
	}
	return e.Code.String() + " - " + e.Detail
}

// Text returns the reply text for a close method. It fits a short string and
// is valid UTF-8, since some clients fail to decode anything else.
func (e *Error) Text() string {
	text := strings.ToValidUTF8(e.Error(), string(utf8.RuneError))
	if len(text) <= ShortStringMax {
		return text
	}
	end := ShortStringMax
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}
