;;; flan-repl.el --- A REPL in the running Flan program  -*- lexical-binding: t; -*-

;;; Commentary:

;; Comint gives the history and editing.  Input goes to the server.

;;; Code:

(require 'comint)
(require 'flan-eval)
(require 'flan-indent)

(defconst flan--prompt "flan> ")

(defvar-local flan--repl-uri nil
  "The file whose names the REPL sees.")

(defvar flan-repl-mode-map
  (let ((map (make-sparse-keymap)))
    (define-key map (kbd "RET") #'flan-repl-return)
    (define-key map (kbd "C-c C-b") #'flan-pause)
    (define-key map (kbd "C-c C-c") #'flan-pause)
    map)
  "Keymap for `flan-repl-mode'.")

(define-derived-mode flan-repl-mode comint-mode "Flan REPL"
  "Major mode for evaluating in a running Flan program."
  (flan--set-up-syntax)
  (setq-local comint-prompt-regexp (concat "^" flan--prompt)
              comint-prompt-read-only t
              comint-input-sender #'flan--repl-send
              indent-tabs-mode nil
              mode-line-process '(:eval (flan--mode-line))))

(defun flan--repl-print (text)
  "Print TEXT, if any, and then a prompt."
  (comint-output-filter (get-buffer-process (current-buffer))
                        (concat text (and text "\n") flan--prompt)))

(defun flan--repl-send (_process code)
  "Evaluate CODE and print the result."
  (if (string-blank-p code)
      (flan--repl-print nil)
    (flan--evaluate `(:code ,code ,@(and flan--repl-uri `(:uri ,flan--repl-uri)))
                    #'flan--repl-print
                    (lambda (reason) (flan--repl-print (concat "error: " reason))))))

(defun flan-repl-return ()
  "Evaluate the input if it is complete, or else start a new line."
  (interactive)
  (let* ((start (process-mark (get-buffer-process (current-buffer))))
         (state (save-excursion (parse-partial-sexp start (point-max)))))
    (if (and (>= (point) start) (or (> (car state) 0) (nth 3 state)))
        (save-restriction
          ;; Earlier output need not balance.
          (narrow-to-region (save-excursion (goto-char start) (forward-line 0) (point))
                            (point-max))
          (insert "\n")
          (let ((inhibit-field-text-motion t)) (flan-indent-line)))
      (flan--current-server)
      (when (>= (point) start) (goto-char (point-max)))
      (comint-send-input))))

(defun flan-repl ()
  "Switch to the REPL, which sees the names of the current file."
  (interactive)
  (let ((server (flan--current-server))
        (uri (and buffer-file-name (flan--uri))))
    (pop-to-buffer (get-buffer-create "*flan-repl*"))
    (unless (get-buffer-process (current-buffer))
      (flan-repl-mode)
      ;; Comint keeps its place in a process's mark, so it needs one.
      (make-pipe-process :name "flan-repl" :buffer (current-buffer) :noquery t)
      (flan--repl-print nil))
    (setq flan--server server flan--repl-uri (or uri flan--repl-uri))
    (goto-char (point-max))))

(provide 'flan-repl)
;;; flan-repl.el ends here
