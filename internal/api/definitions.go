package api

import (
	"encoding/json"
	"mime"
	"net/http"
	"reflect"

	"github.com/kancilmq/kancil/internal/definitions"
	"github.com/kancilmq/kancil/internal/password"
)

// definitionsBytesMax is room for some 300,000 queues with a binding each.
const definitionsBytesMax = 128 << 20

// definitionsType describes a file only by its sections, whose entries are
// shaped like the items of the lists with the same names.
var definitionsType = reflect.TypeFor[map[string]json.RawMessage]()

// definitionsVHost returns the name of the path's vhost, or "" if it has none.
func (c *call) definitionsVHost() (string, error) {
	_, err := c.vhosts()
	return c.path["vhost"], err
}

var exportDefinitions = endpoint{
	response: definitionsType,
	statuses: []int{http.StatusOK},
	query:    []queryParameter{{"download", "string", "A file name, under which a browser then saves the response."}},
	serve: func(c *call) error {
		vhost, err := c.definitionsVHost()
		if err != nil {
			return err
		}
		if name := c.query.Get("download"); name != "" {
			c.response.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		}
		return definitions.Export(c, c.catalog, vhost, c.options.Version)
	},
}

var importDefinitions = endpoint{
	request:  definitionsType,
	statuses: []int{http.StatusNoContent},
	serve: func(c *call) error {
		vhost, err := c.definitionsVHost()
		if err != nil {
			return err
		}
		return c.reading(definitionsBytesMax, func() error {
			data, err := readUpload(c.request)
			if err != nil {
				return err
			}
			found, err := definitions.Parse(data, vhost, func(plain []byte) (password.Hash, error) {
				return c.broker.HashPassword(c.request.Context(), plain)
			})
			if err != nil {
				return err
			}
			return c.finish(http.StatusNoContent, c.catalog.Import(found))
		})
	},
}

// readUpload returns the body or, if that is a form, its field named file.
func readUpload(r *http.Request) ([]byte, error) {
	form, notForm := r.MultipartReader()
	if notForm != nil {
		return readAll(r.Body)
	}
	for {
		part, err := form.NextPart()
		if err != nil {
			return nil, badRequest("the form has no field named file")
		}
		if part.FormName() == "file" {
			return readAll(part)
		}
	}
}
